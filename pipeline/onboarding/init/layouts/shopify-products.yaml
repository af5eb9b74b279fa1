# Shopify's export of products. A product's own fields are on its first variant's row only.
# https://help.shopify.com/en/manual/products/import-export/using-csv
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
