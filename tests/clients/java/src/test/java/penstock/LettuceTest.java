package penstock;

import static org.junit.jupiter.api.Assertions.assertEquals;

import io.lettuce.core.Consumer;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.StreamMessage;
import io.lettuce.core.XAutoClaimArgs;
import io.lettuce.core.XGroupCreateArgs;
import io.lettuce.core.XReadArgs;
import io.lettuce.core.XReadArgs.StreamOffset;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.masterreplica.MasterReplica;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class LettuceTest {
  private static final String KEY = "lettuce";
  private static final String GROUP = "workers";

  @Test
  @SuppressWarnings("unchecked") // xreadgroup takes generic varargs.
  void reclaimsTheJobsOfLostConsumer() {
    try (var lettuce = RedisClient.create("redis://127.0.0.1:" + System.getenv("PENSTOCK_PORT"))) {
      var client = lettuce.connect().sync();
      client.xgroupCreate(StreamOffset.from(KEY, "0"), GROUP, XGroupCreateArgs.Builder.mkstream());
      var ids = new ArrayList<String>();
      for (int n = 0; n < 20; n++) {
        ids.add(client.xadd(KEY, Map.of("n", "" + n)));
      }

      var unread = StreamOffset.lastConsumed(KEY);
      try (var lost = lettuce.connect()) {
        lost.sync().xreadgroup(Consumer.from(GROUP, "lost"), XReadArgs.Builder.count(5), unread);
      }

      var alive = Consumer.from(GROUP, "alive");
      var fresh = client.xreadgroup(alive, XReadArgs.Builder.block(0), unread);
      assertEquals(20, client.xpending(KEY, GROUP).getCount());
      var claim = XAutoClaimArgs.Builder.xautoclaim(alive, 0, "0").count(5);
      var received = new ArrayList<>(client.xautoclaim(KEY, claim).getMessages());
      received.addAll(fresh);
      assertEquals(ids, received.stream().map(StreamMessage::getId).toList());
      assertEquals(Map.of("n", "4"), received.get(4).getBody());

      assertEquals(20, client.xack(KEY, GROUP, ids.toArray(String[]::new)));
      assertEquals(0, client.xpending(KEY, GROUP).getCount());
    }
  }

  /** Lettuce finds the primary of a static topology with ROLE. */
  @Test
  void discoversThePrimary() {
    var uri = RedisURI.create("127.0.0.1", Integer.parseInt(System.getenv("PENSTOCK_PORT")));
    try (var lettuce = RedisClient.create();
        var connection = MasterReplica.connect(lettuce, StringCodec.UTF8, List.of(uri))) {
      connection.sync().xadd("lettuce-primary", Map.of("n", "0"));
      assertEquals(1, connection.sync().xlen("lettuce-primary"));
    }
  }
}
