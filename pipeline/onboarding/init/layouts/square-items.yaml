# Square's item details report.
# A sample export: https://github.com/socrtwo/Schola/blob/main/samples/items-sample.csv
has: [Item, Price Point Name, Transaction ID]
columns:
  user: [Customer ID, Customer Reference ID, Customer Name]
  item: [SKU, Item]
  time: [Date]
  type: [Event Type]
types: {payment: click, refund: ignored}
