"""`nightrec demo`: data to try nightrec on, and one night through the real DAG."""

DATASETS = ("shop", "ml-100k", "ml-1m")
SMALL_DATA_SPARK = {"java_options": "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC"}
