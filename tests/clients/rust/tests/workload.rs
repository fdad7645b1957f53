use redis::streams::{StreamAutoClaimOptions, StreamReadOptions};
use redis::{Client, RedisResult, TypedCommands};

const KEY: &str = "redis-rs";
const GROUP: &str = "workers";

#[test]
fn reclaims_the_jobs_of_a_lost_consumer() -> RedisResult<()> {
    let port = std::env::var("PENSTOCK_PORT").unwrap();
    let server = Client::open(format!("redis://127.0.0.1:{port}"))?;
    let mut client = server.get_connection()?;
    client.xgroup_create_mkstream(KEY, GROUP, "0")?;
    let mut ids = Vec::new();
    for n in 0..20 {
        ids.extend(client.xadd(KEY, "*", &[("n", n)])?);
    }

    let reader = |consumer| StreamReadOptions::default().group(GROUP, consumer);
    server
        .get_connection()?
        .xread_options(&[KEY], &[">"], &reader("lost").count(5))?;

    let fresh = client
        .xread_options(&[KEY], &[">"], &reader("alive").block(0))?
        .unwrap();
    assert_eq!(client.xpending(KEY, GROUP)?.count(), 20);
    let options = StreamAutoClaimOptions::default().count(5);
    let claimed = client
        .xautoclaim_options(KEY, GROUP, "alive", 0, "0", options)?
        .claimed;
    let received = claimed.iter().chain(&fresh.keys[0].ids);
    let received: Vec<_> = received
        .map(|job| (&job.id, job.get("n").unwrap()))
        .collect();
    assert_eq!(received, ids.iter().zip(0..20).collect::<Vec<_>>());

    assert_eq!(client.xack(KEY, GROUP, &ids)?, 20);
    let group = &client.xinfo_groups(KEY)?.groups[0];
    assert_eq!((group.consumers, group.pending, group.lag), (2, 0, Some(0)));
    assert_eq!(client.xinfo_stream(KEY)?.last_generated_id, ids[19]);
    Ok(())
}
