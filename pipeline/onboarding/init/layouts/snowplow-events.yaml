# Snowplow's table atomic.events, with the entities of its e-commerce plugin.
# https://github.com/snowplow/iglu-central/tree/master/schemas/com.snowplowanalytics.snowplow.ecommerce
has: [derived_tstamp, event_name, contexts_com_snowplowanalytics_snowplow_ecommerce_product_1]
columns:
  user: [user_id, domain_userid]
  item: [contexts_com_snowplowanalytics_snowplow_ecommerce_product_1.id]
  time: [derived_tstamp]
  type: [unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1.type]
  basket: [contexts_com_snowplowanalytics_snowplow_ecommerce_transaction_1.transaction_id]
  zone: []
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
  events.where: event_name = 'snowplow_ecommerce_action'
  timezone: UTC  # its times have no offset
