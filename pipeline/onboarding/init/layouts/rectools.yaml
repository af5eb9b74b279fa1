# RecTools' table of interactions. A weight has no scale, so it is no rating.
# https://github.com/MobileTeleSystems/RecTools/blob/main/rectools/columns.py
has: [user_id, item_id, weight, datetime]
columns:
  user: [user_id]
  item: [item_id]
  time: [datetime]
