# Gorse's export of items, as CSV or JSON Lines.
# https://github.com/gorse-io/gorse/blob/master/storage/data/database.go
section: items
has: [ItemId, IsHidden, Categories, Timestamp]
columns:
  item: [ItemId]
  title: [Comment, description]
  category: [Categories]
  status: [IsHidden]
settings:
  items.where: lower(IsHidden) IN ('false', 'f', '0')
