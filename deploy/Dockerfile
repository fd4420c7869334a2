# Every Foldline binary in one image. From the repository's root:
#   docker build -f deploy/Dockerfile -t foldline:0.1.0 .

# This image has what librdkafka's build needs: a C compiler, make, and the headers of OpenSSL and zlib.
FROM rust:1.95-bookworm AS build
ARG BINARIES="foldline outbox-relay search-projector stats-projector cache-projector order-api console"
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --workspace $(printf -- '--bin %s ' $BINARIES) \
    && mkdir /out && cd target/release && cp $BINARIES /out

FROM debian:bookworm-slim
# curl serves Compose's health checks and demo traffic.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /usr/local/bin/
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 65532:65532
ENV FOLDLINE_METRICS_ADDR=0.0.0.0:9464
CMD ["foldline", "--help"]
