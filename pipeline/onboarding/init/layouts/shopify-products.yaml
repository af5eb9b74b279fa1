# Shopify's export of products. A product's own fields are on its first variant's row only.
section: items
has: [Handle, Variant SKU, Status]
columns:
  item: [Variant SKU]
  category: [Type, Product Category, Tags]
  parent: [Handle]
  available: [Variant Inventory Qty]
settings:
  items.fill_within: Handle
  items.where: lower(Status) = 'active'
