# A whole config for a shop with orders, a web tracker and two storefronts.
# Only `events` is required. config.md lists every key, and paths are relative to this file.

name: shop                  # of the MLflow experiment, and the prefix of its models
home: warehouse             # all that nightrec stores; it may be a bucket
timezone: Europe/Berlin     # where a day ends

events:
  - name: orders
    path: exports/orders    # a file, a folder, a Delta table or a database
    type: purchase          # of every row, as no column says
    value: quantity * price # the row's money
    undo: quantity < 0      # a return takes its purchase back
    columns: {user: customer_id, item: sku, time: ordered_at, basket: order_id}
  - name: web
    path: exports/tracker
    # A cookie's events become the user's once they have logged in.
    columns: {user: user_id, visitor: cookie_id, item: sku, time: at, type: event}

clicks:                     # a click is any event that speaks for an item
  types: {purchase: click, add_to_cart: click, view: click, scroll: ignored}
  weights: {purchase: 4}    # what it counts in training

items:
  path: exports/products.csv
  columns: {item: sku, title: name, category: department, available: in_stock, parent: product_id}
  features: [brand, department]   # for the ranker, and for new items

users:
  path: exports/customers.csv
  columns: {user: customer_id}

markets: {users: country, items: sold_in}

models:                     # `popular` and `blend` are always there
  ssept: {minutes: 30}      # of processor time
  purs: {}

publish:                    # the main list
  k: 12
  items: all                # repeats too,
  max_seen: 3               # but no more than three
  max_per_category: 4
  blocklist: [POSTAGE]

lists:
  buy_again: {items: seen}
  running_low: {items: due}
  discover: {items: new, discovery: 0.5}
  departments: {per: category, categories: 5, k: 100}
  email: {items: new, every: thursday, rest_days: 28, users: "newsletter = 'yes'"}
  winback: {users: "idle_days > 90", optimise: value}

experiment:
  control: popular          # a tenth of the users get the best sellers
  share: 0.1
  arms:                     # half of the others get a main list that ranks by money
    earners: {publish: {optimise: value}}

serving:                    # ${NAME} comes from the environment, and is never logged
  - {url: "${SHOP_DATABASE}", name: recs}
  - {url: "${SHOP_CACHE}", name: recs}

gates:
  max_reject_share: 0.01    # a night with more bad rows stops

airflow:
  delay_hours: 2            # the night starts at 02:00,
  wait_hours: 4             # and waits until 06:00 for the day's files

alerts:
  webhook: ${ALERT_URL}

status:
  max_age_days: 2           # `nightrec status` fails if the lists are older

retention:
  lists_days: 90
