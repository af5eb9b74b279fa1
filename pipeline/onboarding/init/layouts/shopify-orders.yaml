# Shopify's export of orders. An order's own fields are on its first line only.
# https://help.shopify.com/en/manual/fulfillment/managing-orders/exporting-orders
has: [Name, Created at, Lineitem name]
columns:
  user: [Email]
  item: [Lineitem sku, Lineitem name]
  time: [Created at]
  basket: [Name]
  quantity: [Lineitem quantity]
  status: [Financial Status]
  type: []
settings:
  events.fill_within: Name
