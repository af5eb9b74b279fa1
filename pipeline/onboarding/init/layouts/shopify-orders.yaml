# Shopify's export of orders. An order's own fields are on its first line only.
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
