"""`init` on a few made-up rows in the shape of each system's export."""

import json
import re
from typing import NamedTuple

import pytest

from pipeline.config import load_config
from pipeline.onboarding.init.layout import load_layouts, plain
from tests.pipeline.onboarding.test_init import as_json, init, lines

pytestmark = pytest.mark.slow


DAY, EPOCH = "2024-03-13", 1_710_320_400
# What every tracker's log holds: the user, the step, and its items.
VISITS = [
    ("ann", "view", ["A"]),
    ("ann", "cart", ["A"]),
    ("ann", "checkout", ["A", "B"]),
    ("ann", "buy", ["A", "B"]),
    ("bob", "list", ["A", "B", "C"]),
    ("bob", "view", ["C"]),
    ("bob", "page", []),
]
STEPS = "view", "cart", "checkout", "buy", "list", "page"
VISITED = "5 events, 2 users, 3 items", "3 clicks, 2 non-clicks"
SEGMENT = "Product Viewed,Product Added,Checkout Started,Order Completed,Product List Viewed,"
PIXEL = (
    "Product viewed,Product added to cart,Checkout started,Checkout completed,Collection viewed,Hi"
)
GA4 = "view_item,add_to_cart,begin_checkout,purchase,view_item_list,page_view"
SNOWPLOW = "product_view,add_to_cart,checkout_step,transaction,list_view,"
CONTEXT = "contexts_com_snowplowanalytics_snowplow_"
PRODUCT = f"{CONTEXT}ecommerce_product_1"
ACTION = "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1"


class Export(NamedTuple):
    text: str
    columns: str  # as role=name, between commas
    counts: tuple[str, ...]


def visits(names):
    """Each as its number, user, the system's name for its step, and items."""
    named = dict(zip(STEPS, names.split(","), strict=True))
    return [(n, user, named[step], items) for n, (user, step, items) in enumerate(VISITS)]


def products(items):
    if len(items) == 1:
        return {"product_id": items[0]}
    return {"products": [{"product_id": item} for item in items]} if items else {}


def quoted(value):
    return '"' + json.dumps(value).replace('"', '""') + '"'


EVENTS = {
    "woocommerce-orders": Export(
        "order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty\n"
        f"1,50,40,0,7,{DAY} 09:00:00,1\n2,50,41,45,7,{DAY} 09:00:00,2\n"
        f"3,51,40,0,8,{DAY} 10:00:00,1\n3,52,40,0,8,{DAY} 11:00:00,-1\n"
        f"4,53,41,45,7,{DAY} 12:00:00,0\n",
        "user=customer_id,item=product_id,time=date_created,basket=order_id,quantity=product_qty",
        ("4 events, 2 users, 2 items", "3 clicks, 0 non-clicks, 1 returns"),
    ),
    "magento-order-items": Export(
        "item_id,order_id,parent_item_id,created_at,product_type,sku,qty_ordered,customer_id\n"
        f"1,50,NULL,{DAY} 09:00:00,configurable,A,1.0000,7\n"
        f"2,50,1,{DAY} 09:00:00,simple,A,1.0000,7\n"
        f"3,51,NULL,{DAY} 10:00:00,simple,B,2.0000,8\n",
        "user=customer_id,item=sku,time=created_at,basket=order_id",
        ("2 events, 2 users, 2 items", "2 clicks, 0 non-clicks"),
    ),
    "ga4": Export(
        as_json(
            {
                "event_date": "20240313",
                "event_timestamp": f"{EPOCH + n}000000",
                "event_name": name,
                "user_pseudo_id": user,
                "ecommerce": {"transaction_id": "t1" if name == "purchase" else "(not set)"},
                "items": [{"item_id": item, "item_name": f"The {item}"} for item in items],
            }
            for n, user, name, items in visits(GA4)
        ),
        "user=user_pseudo_id,item=items.item_id,time=event_timestamp,type=event_name,"
        "basket=ecommerce.transaction_id",
        VISITED,
    ),
    "ga4 flattened": Export(
        "event_timestamp,event_name,user_id,user_pseudo_id,item_id\n"
        + lines(
            ",",
            [
                (f"{EPOCH + n}000000", name, "", user, item)
                for n, user, name, items in visits(GA4)
                for item in items or [""]
            ],
        ),
        "user=user_pseudo_id,item=item_id,time=event_timestamp,type=event_name",
        VISITED,
    ),
    "segment-events": Export(
        as_json(
            {"type": "track", "event": name} | call if name else {"type": "page"} | call
            for n, user, name, items in visits(SEGMENT)
            for call in [
                {
                    "messageId": f"m{n}",
                    "anonymousId": user,
                    "receivedAt": f"{DAY}T10:00:0{n}.000Z",
                    "timestamp": f"{DAY}T09:00:0{n}.000Z",
                    "properties": products(items),
                }
            ]
        ),
        "user=anonymousId,item=properties.products.product_id,other_item=properties.product_id,"
        "time=timestamp,type=event,id=messageId",
        VISITED,
    ),
    "segment-warehouse": Export(
        "id,user_id,received_at,timestamp,event,event_text,order_id,products\n"
        + lines(
            ",",
            [
                (
                    *(f"m{user}", user, f"{DAY} 10:00:00", f"{DAY} 09:00:00"),
                    *("order_completed", "Order Completed", f"o{user}"),
                    quoted(products(items)["products"]),
                )
                for user, items in (("ann", "AB"), ("bob", "BC"))
            ],
        ),
        "user=user_id,item=products.product_id,time=timestamp,type=event,id=id,basket=order_id",
        ("4 events, 2 users, 3 items", "4 clicks, 0 non-clicks"),
    ),
    "mixpanel-events": Export(
        as_json(
            {
                "event": name,
                "properties": {"time": EPOCH + n, "distinct_id": user} | products(items),
            }
            for n, user, name, items in visits(PIXEL)
        ),
        "user=properties.distinct_id,item=properties.products.product_id,"
        "other_item=properties.product_id,time=properties.time,type=event",
        VISITED,
    ),
    "mixpanel-pipeline": Export(
        as_json(
            {
                "distinct_id": user,
                "event_name": name,
                "insert_id": f"i{n}",
                "properties": products(items),
                "time": f"{DAY} 09:00:0{n} UTC",
            }
            for n, user, name, items in visits(PIXEL)
        ),
        "user=distinct_id,item=properties.products.product_id,other_item=properties.product_id,"
        "time=time,type=event_name",
        VISITED,
    ),
    "amplitude": Export(
        as_json(
            {
                "user_id": None,
                "amplitude_id": 900 + (user == "bob"),
                "uuid": f"u{n}",
                "event_id": n,
                "event_time": f"{DAY} 09:00:0{n}.250000",
                "event_type": name,
                "event_properties": {"products": [{"product_id": item} for item in items]},
            }
            for n, user, name, items in visits(PIXEL)
        ),
        "user=amplitude_id,item=event_properties.products.product_id,time=event_time,"
        "type=event_type,id=uuid",
        VISITED,
    ),
    "snowplow-events": Export(
        as_json(
            {
                "event_id": f"e{n}",
                "event": "unstruct" if name else "page_view",
                "event_name": "snowplow_ecommerce_action" if name else "page_view",
                "domain_userid": user,
                "derived_tstamp": f"{DAY}T09:00:0{n}.250Z",
                ACTION: {"type": name} if name else None,
                PRODUCT: [{"id": item, "price": 5} for item in items] or None,
                f"{CONTEXT}ecommerce_transaction_1": [{"transaction_id": "t1"}] if n == 3 else None,
            }
            for n, user, name, items in visits(SNOWPLOW)
        ),
        f"user=domain_userid,item={PRODUCT}.id,time=derived_tstamp,type={ACTION}.type,id=event_id,"
        f"basket={CONTEXT}ecommerce_transaction_1.transaction_id",
        VISITED,
    ),
    "snowplow-flat": Export(
        "event_id,domain_userid,derived_tstamp,ecommerce_action_type,product_id\n"
        + lines(
            ",",
            [
                (f"e{n}", user, f"{DAY} 09:00:0{n}.250", name, item)
                for n, user, name, items in visits(SNOWPLOW)
                for item in items
            ],
        ),
        "user=domain_userid,item=product_id,time=derived_tstamp,type=ecommerce_action_type",
        VISITED,
    ),
    "google-retail": Export(
        as_json(
            {
                "eventType": name,
                "visitorId": user,
                "eventTime": f"{DAY}T09:00:0{n}Z",
                "productDetails": [{"product": {"id": item}, "quantity": 1} for item in items],
                "purchaseTransaction": {"id": "t1"} if n == 3 else None,
            }
            for n, user, name, items in visits(
                "detail-page-view,add-to-cart,shopping-cart-page-view,purchase-complete,search,"
                "home-page-view"
            )
        ),
        "user=visitorId,item=productDetails.product.id,time=eventTime,type=eventType,"
        "basket=purchaseTransaction.id",
        VISITED,
    ),
    "personalize-interactions": Export(
        "USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE,TIMESTAMP,IMPRESSION\n"
        f"1,A,View,,{EPOCH},A|B\n1,B,watch,0.25,{EPOCH + 1},B|C\n2,A,Purchase,,{EPOCH + 2},A|C\n",
        "user=USER_ID,item=ITEM_ID,time=TIMESTAMP,type=EVENT_TYPE",
        ("3 events, 2 users, 2 items", "2 clicks, 1 non-clicks"),
    ),
    "gorse-feedback": Export(
        "feedback_type,user_id,item_id,time_stamp\n"
        f"read,1,A,{DAY} 09:00:00 +0000 UTC\nstar,1,A,{DAY} 09:00:01 +0000 UTC\n"
        f"like,2,B,{DAY} 09:00:02.000000001 +0000 UTC\n",
        "user=user_id,item=item_id,time=time_stamp,type=feedback_type",
        ("3 events, 2 users, 2 items", "2 clicks, 1 non-clicks"),
    ),
    "rectools": Export(
        f"user_id,item_id,weight,datetime\n1,A,3.0,{DAY}\n2,B,1.0,{DAY}\n",
        "user=user_id,item=item_id,time=datetime",
        ("2 events, 2 users, 2 items", "2 clicks, 0 non-clicks"),
    ),
    "recombee": Export(
        "user_id,item_id,timestamp,rating,recomm_id\n"
        f"1,A,{EPOCH},-1.0,r1\n1,B,{EPOCH},0.0,\n2,A,{EPOCH},0.5,\n",
        "user=user_id,item=item_id,time=timestamp,rating=rating",
        ("3 events, 2 users, 2 items", "1 clicks, 2 non-clicks"),
    ),
}

# In stock, sold out, sold on regardless, untracked, and a draft; and then an image's row.
VARIANTS = (
    "tee,The tee,Shirts,active,A,shopify,deny,3\ntee,,,,B,shopify,deny,0\n"
    "tee,,,,C,shopify,continue,-2\nmug,The mug,Mugs,active,D,,deny,0\n"
    "cap,The cap,Hats,draft,E,shopify,deny,9\ncap,,,,,,,\n"
)
# By the events that it is read beside: an item file's layout, text, columns, and counts.
ITEMS = {
    "woocommerce-orders": (
        "woocommerce-products",
        "ID,Type,SKU,Name,Published,In stock?,Stock,Categories,Parent\n"
        '40,simple,mug,The mug,1,backorder,\'-2,"Home > Mugs, Gifts",\n'
        "41,variable,tee,The tee,1,1,,Shirts,\n45,variation,tee-s,The tee - S,1,0,0,,tee\n"
        "46,simple,cap,The cap,'-1,1,4,Hats,\n47,simple,bag,The bag,0,1,4,Bags,\n",
        "item=ID,title=Name,available=In stock?,category=Categories,parent=Parent",
        (5, 3),
    ),
    "magento-order-items": (
        "magento-products",
        "sku,store_view_code,attribute_set_code,categories,name,product_online,qty,is_in_stock\n"
        'A,,Default,"Shop/Gear,Shop/Sale",The tee,1,5,1\nB,,Default,Shop/Gear,The mug,1,0,0\n'
        "B,de,Default,,Der Becher,1,,\nC,,Default,Shop/Hats,The cap,2,7,1\n",
        "item=sku,title=name,available=is_in_stock,category=categories",
        (3, 2),
    ),
    "ga4": (
        "shopify-products-stock",
        "Handle,Title,Type,Status,Variant SKU,Variant Inventory Tracker,Variant Inventory Policy,"
        f"Variant Inventory Qty\n{VARIANTS}",
        "item=Variant SKU,title=Title,category=Type,parent=Handle",
        (5, 2),
    ),
    "ga4 flattened": (
        "shopify-products-newer-stock",
        "URL handle,Title,Type,Status,SKU,Inventory tracker,Continue selling when out of stock,"
        f"Inventory quantity\n{VARIANTS.replace('continue', 'CONTINUE')}",
        "item=SKU,title=Title,category=Type,parent=URL handle",
        (5, 2),
    ),
    "rectools": (
        "shopify-products-newer",
        "Title,URL handle,Type,Status,SKU,Price\n"
        "The tee,tee,Shirts,Active,A,9\n,tee,,,B,9\nThe cap,cap,Hats,Archived,C,5\n",
        "item=SKU,title=Title,category=Type,parent=URL handle",
        (3, 1),
    ),
    "snowplow-flat": (
        "bigcommerce-products",
        "Item,ID,Name,SKU,Inventory Tracking,Current Stock,Categories,Is Visible\n"
        "Product,1,The mug,A,none,0,23;18,TRUE\nImage,7,,,,,,\n"
        "Product,2,The cap,B,product,0,18,TRUE\nProduct,3,The bag,C,product,4,18,FALSE\n"
        "Product,4,The tee,D,variant,0,19,TRUE\nVariant,1,,D-S,,2,,\nVariant,2,,D-M,,0,,\n",
        "item=SKU,title=Name,category=Categories",
        (6, 3),
    ),
    "google-retail": (
        "google-merchant",
        "id\ttitle\tlink\timage_link\tavailability\tproduct_type\titem_group_id\n"
        + lines(
            "\t",
            [
                (item, f"Tee {item}", "https://x.test", "https://x.test/1", stock, "A > B", "tee")
                for item, stock in (("A", "in_stock"), ("B", "out_of_stock"), ("C", "backorder"))
            ],
        ),
        "item=id,title=title,available=availability,category=product_type,parent=item_group_id",
        (3, 1),
    ),
    "personalize-interactions": (
        "personalize-items",
        "ITEM_ID,PRICE,CATEGORY_L2,CATEGORY_L1\nA,9.5,Mugs,Home|Gifts\nB,4.0,Caps,Hats\n",
        "item=ITEM_ID,category=CATEGORY_L1",
        (2, 0),
    ),
    "gorse-feedback": (
        "gorse-items",
        as_json(
            {
                "ItemId": item,
                "IsHidden": item == "B",
                "Categories": ["Home", item],
                "Timestamp": f"{DAY}T09:00:00Z",
                "Comment": f"The {item}",
            }
            for item in "AB"
        ),
        "item=ItemId,title=Comment,category=Categories",
        (2, 1),
    ),
}


def roles(text):
    return dict(pair.split("=") for pair in text.split(","))


def mapped(source):
    return source.columns.model_dump(exclude_none=True)


@pytest.mark.long
@pytest.mark.parametrize("name", EVENTS)
def test_an_export_is_recognised_and_read(tmp_path, capsys, name):
    events, items = EVENTS[name], ITEMS.get(name)
    files = {"log": events.text} | ({"stock": items[1]} if items else {})
    flags = ["--items", tmp_path / "stock"] if items else []
    assert init(tmp_path, files, tmp_path / "log", *flags) == 0
    said, config = capsys.readouterr().out, load_config(tmp_path / "nightrec.yaml")
    layouts = [name.split()[0], *(items or ())[:1]]
    assert re.findall(r", layout (\S+)", said) == layouts
    assert mapped(config.events[0]) == roles(events.columns)
    for counts in (*events.counts, "0 rejected"):
        assert f" {counts}" in said
    if items:
        *_, columns, (listed, unavailable) = items
        assert mapped(config.items) == roles(columns)
        assert f" {listed} items in the item file, {unavailable} of them unavailable" in said
        assert not re.search(r"(?i)stock|inventory|qty|hidden", str(config.items.features))


def test_a_folder_of_recboles_files_is_read(tmp_path, capsys):
    files = {
        "a.inter": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
        f"1\t7\t5\t{EPOCH}\n1\t8\t2\t{EPOCH}\n2\t7\t4\t{EPOCH}\n",
        "a.item": "item_id:token\tmovie_title:token_seq\n7\tThe Tee\n8\tThe Mug\n",
    }
    assert init(tmp_path, files, tmp_path) == 0
    said, config = capsys.readouterr().out, load_config(tmp_path / "nightrec.yaml")
    assert mapped(config.events[0]) == roles(
        "user=user_id:token,item=item_id:token,rating=rating:float,time=timestamp:float"
    )
    assert mapped(config.items) == roles("item=item_id:token,title=movie_title:token_seq")
    assert " 2 clicks, 1 non-clicks" in said


def test_a_layouts_settings_name_only_columns_that_it_is_recognised_by(tmp_path):
    sql = {"and", "or", "is", "null", "in", "lower", "nvl", "true"}
    for layout in load_layouts(tmp_path / "nightrec.yaml"):
        for key, value in layout.settings.items():
            if key.endswith(("where", "undo", "fill_within")):
                text = f"`{value}`" if key.endswith("fill_within") else value
                words = re.findall(r"'[^']*'|`([^`]+)`|([A-Za-z]\w*)", text)
                named = {plain("".join(word)) for word in words} - sql - {""}
                assert named <= set(map(plain, layout.has)), layout.name
