"""`healthcheck.py PORT/PATH` exits 0 if that page of this machine answers."""

import sys
from urllib.request import ProxyHandler, build_opener

build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{sys.argv[1]}", timeout=10).close()
