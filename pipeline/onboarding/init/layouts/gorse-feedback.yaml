# Gorse's export of feedback, as CSV or JSON Lines. The types are those of its example config.
# https://github.com/gorse-io/gorse/blob/master/storage/data/database.go
has: [FeedbackType, UserId, ItemId, Timestamp]
columns:
  user: [UserId]
  item: [ItemId]
  time: [Timestamp]
  type: [FeedbackType]
types: {star: click, like: click, read: non_click}
