# Snowplow's e-commerce events with a row for each product, named as in its dbt package.
# https://github.com/snowplow/dbt-snowplow-ecommerce
has: [domain_userid, derived_tstamp, ecommerce_action_type]
columns:
  user: [user_id, ecommerce_user_id, domain_userid]
  item: [product_id]
  time: [derived_tstamp]
  type: [ecommerce_action_type]
  basket: [transaction_id]
  id: []  # the products of one event share its event_id
types:
  transaction: click
  add_to_cart: click
  list_click: click
  product_view: non_click
  list_view: ignored
  promo_view: ignored
  promo_click: ignored
  remove_from_cart: ignored
  checkout_step: ignored
  trns_error: ignored
  refund: ignored
settings:
  timezone: UTC  # its times have no offset
