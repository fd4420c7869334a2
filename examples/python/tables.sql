create schema if not exists shop;

-- The producers' own table.
create table if not exists shop.checkouts (order_id text primary key, total numeric not null);

-- The consumers' own table. Its version is what makes a second delivery harmless.
create table if not exists shop.totals (
  stream text primary key,
  version bigint not null default 0,
  total numeric not null default 0,
  confirmed boolean not null default false
);
