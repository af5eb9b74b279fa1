# Amazon Personalize's data set of interactions.
# https://github.com/awsdocs/amazon-personalize-developer-guide/blob/3964af61e9abdc68a9f83353fbea82d664010d19/doc_source/interactions-datasets.md
has: [USER_ID, ITEM_ID, TIMESTAMP, EVENT_TYPE, EVENT_VALUE]
columns:
  user: [USER_ID]
  item: [ITEM_ID]
  time: [TIMESTAMP]
  type: [EVENT_TYPE]
  value: [EVENT_VALUE]
types: {purchase: click, click: click, watch: click, like: click, view: non_click}
