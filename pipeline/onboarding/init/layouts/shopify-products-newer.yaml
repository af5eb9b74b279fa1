# Shopify's export of products, with the newer headers.
# https://help.shopify.com/en/manual/products/import-export/using-csv
section: items
has: [URL handle, SKU, Status]
columns:
  item: [SKU]
  category: [Type, Product category, Tags]
  parent: [URL handle]
  available: [Inventory quantity]
  hidden: []  # "Continue selling when out of stock" hides nothing
  shown: [Published on online store]
settings:
  items.fill_within: URL handle
  items.where: lower(Status) = 'active'
