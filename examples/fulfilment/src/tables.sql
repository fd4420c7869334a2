-- Each table stands in for another system, and its primary key for that system's idempotency key.
select pg_advisory_xact_lock(hashtext('fulfilment'));
create schema if not exists fulfilment;

create table if not exists fulfilment.payments (
  idempotency_key uuid primary key,
  order_id text not null,
  amount numeric not null,
  currency text not null,
  status text not null check (status in ('charged', 'declined', 'refunded')),
  requests int not null default 1
);
create index if not exists payments_order on fulfilment.payments (order_id);

create table if not exists fulfilment.pick_lists (
  order_id text primary key,
  items jsonb not null,
  withdrawn boolean not null default false
);

create table if not exists fulfilment.messages (
  idempotency_key uuid primary key,
  customer_id text not null,
  body text not null
);

create table if not exists fulfilment.audit_log (
  stream text,
  version bigint,
  type text not null,
  occurred_at timestamptz not null,
  primary key (stream, version)
);
