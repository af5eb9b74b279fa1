# Square's item details report.
has: [Item, Price Point Name, Transaction ID]
columns:
  user: [Customer ID, Customer Reference ID, Customer Name]
  item: [SKU, Item]
  time: [Date]
  type: [Event Type]
types: {payment: click, refund: ignored}
