#!/bin/sh
# Demo traffic: places orders through the API, for ever or until ORDERS of them are placed.
set -eu
: "${API_URL:?the address of order-api}" "${FOLDLINE_TOKEN:?the token of order-api}"

call() {
  path=$1
  shift
  curl --silent --show-error --fail --max-time 30 --output /dev/null \
    --header "Authorization: Bearer $FOLDLINE_TOKEN" "$@" "$API_URL$path"
}

post() { call "$1" --header 'Content-Type: application/json' --data "${2:-}"; }

place() {
  id=demo-$started-$1
  product=$(($1 % 17))
  post /orders "{\"orderId\":\"$id\",\"customerId\":\"c$(($1 % 41))\",\"currency\":\"EUR\"}"
  post "/orders/$id/items" \
    "{\"productId\":\"p$product\",\"name\":\"Teapot no. $product\",\"quantity\":$(($1 % 3 + 1)),\"unitPrice\":\"$((product + 4)).50\"}"
  post "/orders/$id/confirm"
  if [ $(($1 % 10)) = 0 ]; then post "/orders/$id/cancel"; else post "/orders/$id/ship"; fi
  call '/orders?q=teapot&limit=5'
}

started=$(date +%s)
placed=0
while [ "$placed" != "${ORDERS:-}" ]; do
  placed=$((placed + 1))
  place "$placed"
  sleep 0.2
done
