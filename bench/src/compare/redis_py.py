"""One redis-py client that writes, reads and acknowledges batches of entries.

Arguments: a loopback port, and seconds to run.
Prints the entries moved, the seconds taken and the CPU seconds used.
"""

import os
import sys
import time
from typing import Any

import redis

BATCH_SIZE = 100


def main() -> None:
    client: Any = redis.Redis(host="127.0.0.1", port=int(sys.argv[1]), protocol=2)
    client.xgroup_create("stream", "group", "0", mkstream=True)
    entries = 0
    start = time.monotonic()
    cpu_start = time.process_time()
    while time.monotonic() - start < float(sys.argv[2]):
        batch = [{b"field": os.urandom(100)} for _ in range(BATCH_SIZE)]
        pipeline = client.pipeline(transaction=False)
        for fields in batch:
            pipeline.xadd("stream", fields)
        ids = pipeline.execute()
        [(_, read)] = client.xreadgroup("group", "worker", {"stream": ">"}, BATCH_SIZE)
        if read != list(zip(ids, batch, strict=True)):
            sys.exit("what was read is not what was written")
        entries += client.xack("stream", "group", *ids)
    print(entries, time.monotonic() - start, time.process_time() - cpu_start)


main()
