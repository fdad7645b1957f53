import asyncio
import os

from faststream.exceptions import NackMessage
from faststream.redis import RedisBroker, StreamSub
from redis.asyncio import Redis

URL = f"redis://127.0.0.1:{os.environ['PENSTOCK_PORT']}"
KEY = "faststream"
JOB_COUNT = 20


async def run_consumer():
    """Publishes the jobs to a consumer that finishes only the even ones, then leaves."""
    broker = RedisBroker(URL)
    seen = asyncio.Queue()

    @broker.subscriber(stream=StreamSub(KEY, group="workers", consumer="lost"))
    async def handle_job(job: int):
        seen.put_nowait(job)
        if job % 2:
            raise NackMessage

    await broker.start()
    for job in range(JOB_COUNT):
        await broker.publish(job, stream=KEY)
    jobs = [await seen.get() for _ in range(JOB_COUNT)]
    await broker.stop()
    return jobs


async def reclaim_jobs():
    broker = RedisBroker(URL)
    jobs = []
    stream = StreamSub(KEY, group="workers", consumer="alive", min_idle_time=1)

    @broker.subscriber(stream=stream)
    async def handle_job(job: int):
        jobs.append(job)

    await broker.start()
    async with Redis.from_url(URL) as client:
        while (await client.xpending(KEY, "workers"))["pending"]:
            await asyncio.sleep(0.02)
    await broker.stop()
    return jobs


def test_faststream_reclaims_the_jobs_of_a_lost_consumer():
    received = asyncio.run(asyncio.wait_for(run_consumer(), 30))
    assert received == list(range(JOB_COUNT))
    reclaimed = asyncio.run(asyncio.wait_for(reclaim_jobs(), 30))
    assert reclaimed == list(range(1, JOB_COUNT, 2))
