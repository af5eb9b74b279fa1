# What columns and values are called in exports of no known layout. Names match without case, spaces
# and marks; * stands for any text. The likeliest comes first.
columns:
  user: [user id, user, customer unique id, customer id, reviewer id, visitor id, client id, member id, account id,
    shopper id, buyer id, uid, customer, customer no, customer number, visitor, client, member,
    username, kunde, kundennummer, email, customer email, cust id, cust no,
    household id, household key, distinct id, user pseudo id, anonymous id, "*user id",
    "*customer id", "customer*id", "*visitor id", "*client id", "buyer*email", billing email,
    "*email", email address, customer code, customer key, customer ref, kunden id, kundennr,
    id cliente, cliente, id client, device id, "*cookie id", cookie, buyer, "*username",
    "buyer*name", purchaser, shopper, "customer*name", client name, member name, account name]
  # A user, unless there is another column of users.
  visitor: [visitor id, visitor, "*cookie id", cookie, anonymous id, anon id, user pseudo id,
    domain userid, "*visitor id", client id, device id, browser id]
  # A user whom several people may share.
  name: ["*name", buyer, purchaser]
  year: [year, yyyy, jahr, "*year"]
  month: [month, mm, monat, "*month"]
  day: [day, dd, tag, day of month, "*day"]
  hour: [hour, hh, "*hour"]
  minute: [minute, "*minute"]
  item: [item id, item, product id, movie id, business id, parent asin, asin, sku, stock code,
    article id, book id, isbn, product code, item code, product, article, movie, variant id,
    content id, track id, iid, artikel, artikelnummer, artikelnr, "*sku", "*skus", "*product id",
    "*product ids", "*item ids", "sku*", article no, article number, item no, item number,
    product number, product key, listing id, song id, video id, game id, app id, ean, gtin, upc,
    items, products, producto, produit, "*product name", "*item name"]
  time: [timestamp, event time, event timestamp, time, unix review time, datetime, ts, invoice date,
    order date, created at, occurred at, ordered at, purchased at, date created, "*timestamp",
    event date, date, day, datum, zeit, fecha, "*tstamp", "*time", "*date", "date*", "*datum",
    "*at", "*ts", "time*", "created*"]
  rating: [rating, stars, overall, score, bewertung, clicked, click, liked, label, "*rating",
    "rating*", "*stars", review score]
  type: [event type, event, action, event name, behavior type, behavior, interaction,
    interaction type, type, "*action type", "*event type", "*event name", "*action", "behaviour*",
    activity, activity type, transaction type, record type, event code, action code, type code,
    event type id, action id, aktion, ereignis, typ, tipo, evento, accion, azione]
  id: [event id, review id]
  basket: [order id, basket id, order number, order no, invoice no, invoice, invoice id,
    invoice number, transaction id, receipt id, receipt no, order, order name, order ref,
    increment id, bestellnummer]
  # In a file of orders, what their lines know them by.
  order key: [id, entity id]
  # Of change records: what happened to a row, which row it is, and which record is its last.
  operation: [op, operation, change type, "*cdc op*"]
  row key: [id, line id, "*line id", "*line item id", order item id, row id, entity id]
  version: ["*lsn", commit version, row version, version, "*ts ms", "*updated*", "*modified*",
    "*changed*", valid from, "status date", "status time*"]
  # The money of one line, of one piece, and of a line or else a whole order.
  line total: [line total, row total, line amount, line value, line revenue, line price,
    item total, item revenue, net sales, sales value]
  price: [unit price, price, item price, lineitem price, price per unit, product price,
    sale price, selling price, einzelpreis, preis, prix, precio]
  total: [revenue, total, amount, total price, sales, betrag]
  # An item's, on the line of an event.
  line title: [product name, item name, lineitem name, product title, item title, description,
    product description, item description, title, artikelname, bezeichnung]
  line category: [category, product category, item category, department, product type, genre]
  # A rating, if only events of a type like "rating" have one.
  value: [event value, value]
  quantity: [quantity, qty, qty ordered, "*quantity", "*qty", "qty*", "quantity*", menge]
  status: [status, "*status", state, order state, "*visibility", lifecycle]
  # Any value but a no or a zero says that the row was taken back.
  cancelled: ["*cancel*", "*refunded*", "*returned*", "*voided*", "*deleted*", is return, is refund]
  zone: [time zone, tz]
  title: [title, name, product name, item name, product title, item title, description]
  description: [description, product description, short description, body html]
  available: [available, is available, in stock, is in stock, availability, stock status, is open,
    stock, "stock q*", stock level, "*inventory qty", "*inventory quantity", inventory, "*in stock",
    "*on hand", quantity, qty, "*available", "available*", "availability*", "*stock", "stock*", "inventory*",
    bestand, lagerbestand, active, is active]
  # Like a status: a no takes the item out of the lists.
  shown: [published, is published, active, is active, enabled, is enabled, visible, is visible]
  hidden: ["*discontinued", "*archived", "*deleted", "*sold out", "*out of stock"]
  category: [category, categories, genres, genre, main category, department, product type,
    "*category", "category*", tags]
  parent: [parent, parent sku, parent id, parent asin, item group id, master sku, style id, handle,
    parent product id, product group id]
# Names that a * must not take.
never:
  user: ["*staff*", "*seller*", "*employee*", "*cashier*", "*vendor*", "*admin*", "*agent*"]
  day: ["*birth*", "*week*", "*ship*", "*deliver*", "holi*"]
  month: ["*birth*", "*ship*", "*deliver*"]
  year: ["*birth*", "*ship*", "*deliver*", "*release*"]
  line title: ["*page*", "*review*", "*campaign*", "*context*"]
  line category: ["*event*"]
  item: ["*parent*", "*count", "*name*id"]
  time: ["*ship*", "*deliver*", "*fulfil*", "*update*", "*modif*", "*birth*", "*signup*", "*regist*",
    "*first*", "*last*", "*cancel*", "*refund*", "*return*", "*expir*", "*export*", "*load*",
    "*due*", "*release*", "*previous*", "customer*", "user*", "*zone*"]
  rating: ["*avg*", "*average*", "*mean*", "*count*", "*num*", "*time*", "*date*", "*id", "*age rating",
    "product*", "item*", "seller*", "credit*"]
  type: ["*product*", "*item*", "*payment*", "*device*", "*customer*", "*user*", "*page*", "*order*",
    "*ship*", "*card*", "*delivery*", "*content*"]
  quantity: ["*cancel*", "*refund*", "*return*", "*stock*", "*fulfil*", "*ship*"]
  available: ["*date*", "*from", "*since", "*out of stock", "*code", "*id", "*low*", "*polic*",
    "*track*", "*location*", "*min*"]
  cancelled: ["*reason*", "*amount*", "*policy*", "*able*", "*not*"]
  category: ["*id", "*tax*"]
# Regular expressions, on a value without case, spaces and marks. The first that matches counts.
types:
  ignored: remove|delete|refund|return|cancel|fail|abandon|search|scroll|^un|void|begincheckout|checkoutst|paymentinfo|shippinginfo|viewcart|cartview|listview|itemlist|promo
  non_click: ^not?[cl]|^non[cil]|(?<!re)view|impression|show|display|dislike|skip|^pv$|detail
  click: purchase|buy|bought|order|transaction|checkout|cart|basket|click|like|fav|wish|^play|^rat(e|ing)|review|payment|^sale|added|^watch|^listen
values:
  returned: refund|return
  rated: ^rat(e|ing)|review
  cancelled: ^(wc)?(cancel|refund|void|return|fail|declin|reject|fraud|chargeback|trash|delet|expired|storn|unavailable|checkoutdraft)
  withdrawn: archiv|draft|inactive|disabled|discontinu|delet|hidden|private|unpublish|delist|retired|trash|obsolete|^eol$|notvisible|soldout|outofstock|unavailable|notavailable
  false_or_zero: ^(0+|false|f|no|n|nein|non)$
  # Ids that often stand for nobody or nothing, and yet may be real.
  nobody: ^(0+|guest|gast|anon|anonymous|unknown|none|nil|nan|na|walkin|notavailable|)$
  no_product: ^(giftwrap|giftcard|tip|deposit|pfand|adjust|dot|manual|samples)$
  # The id or the title of what is plainly no product.
  charge: ^((dotcom|nextday|express|standard)?(postage|shipping|carriage|freight|delivery)(fee|costs?|charges?)?|post|porto|versand(kosten)?|discount|bankcharges|(amazon|service|handling|payment|transaction|cod)?fees?|\w*commission)$
  changed: ^(c|r|i|u|d|create|read|insert|update|upsert|delete|snapshot|update(pre|post)image)$
  # In the name of a file or its folder.
  orders: order|invoice|sale|transaction|receipt|purchase
  returns: ^(order|sales|customer|product)?(return|refund)(s|ed)?(line|item|order)*s?\d*$
  views: ^(page|product|item)?(view|click|visit)s?\d*$
  carts: ^(addto)?carts?\d*$
  wishes: ^(wishlist|favou?rite)s?\d*$
  items: product|^items?$|catalog|article
  users: customer|^users?$|member|client
# What tools write for a missing value, as they spell it.
nulls: ["NULL", '\N', "null", "undefined", "(not set)", "(null)", "<NA>", "#N/A", "<null>", "[NULL]"]
# Names of time zones in exports, beside the IANA's.
zones:
  Pacific Time (US & Canada): America/Los_Angeles
  Mountain Time (US & Canada): America/Denver
  Central Time (US & Canada): America/Chicago
  Eastern Time (US & Canada): America/New_York
  Atlantic Time (Canada): America/Halifax
  Alaska: America/Anchorage
  Arizona: America/Phoenix
  Hawaii: Pacific/Honolulu
  London: Europe/London
  Edinburgh: Europe/London
  Dublin: Europe/Dublin
  Paris: Europe/Paris
  Madrid: Europe/Madrid
  Tokyo: Asia/Tokyo
  Sydney: Australia/Sydney
  Melbourne: Australia/Melbourne
  Brisbane: Australia/Brisbane
  Adelaide: Australia/Adelaide
  Perth: Australia/Perth
