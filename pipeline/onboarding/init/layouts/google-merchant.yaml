# A Google Merchant Center feed, as text or a spreadsheet.
# https://support.google.com/merchants/answer/7052112
section: items
has: [id, title, link, image_link, availability]
columns:
  item: [id]
  title: [title]
  description: [description]
  available: [availability]
  category: [product_type, google_product_category]
  parent: [item_group_id]
