"""Online Retail as a shop with two storefronts. Only its orders are real; the rest is derived."""

import re
from pathlib import Path
from typing import Any
from zlib import crc32

import pandas as pd
import yaml

PAGE = Path(__file__).parents[1] / "docs/slots.md"


def slots_config() -> dict[str, Any]:
    """The config of the manual's page."""
    return dict(yaml.safe_load(re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.S)[0]))


def write_shop(folder: Path, orders: Path) -> None:
    """A product's category is its title's last word. Some are sold out, or sold only at home."""
    (folder / "orders").symlink_to(orders)
    lines = pd.concat(pd.read_csv(file, dtype=str) for file in sorted(orders.glob("*.csv")))
    lines = lines.dropna(subset=["CustomerID", "Description"])
    titles = lines.groupby("StockCode").Description.last().str.strip()
    kinds, lots = titles.str.split().str[-1], titles.index.map(lambda id_: crc32(id_.encode()) % 20)
    products = {
        "title": titles,
        "category": kinds.where(kinds.map(kinds.value_counts()) >= 4, "OTHER"),
        "in_stock": lots != 0,
        "sold_in": lots.map(lambda lot: "uk" if lot > 13 else ""),
    }
    pd.DataFrame(products).to_csv(folder / "products.csv", index_label="sku")
    countries = lines.groupby(lines.CustomerID.str.removesuffix(".0")).Country.last()
    customers = {
        "storefront": countries.map(lambda each: "uk" if each == "United Kingdom" else "abroad"),
        "newsletter": countries.index.map(lambda id_: "yes" if int(id_) % 2 else "no"),
    }
    pd.DataFrame(customers).to_csv(folder / "customers.csv", index_label="id")
