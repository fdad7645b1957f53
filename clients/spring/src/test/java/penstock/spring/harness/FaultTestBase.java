package penstock.spring.harness;

import static org.awaitility.Awaitility.await;

import org.junit.jupiter.api.AfterEach;
import penstock.spring.Penstock;

/** Adds a second client, whose connections pass through a {@link FaultProxy}. */
public abstract class FaultTestBase extends PenstockTestBase {
    protected final FaultProxy proxy = new FaultProxy();
    protected final Penstock proxied = new Penstock(proxy.getUri(), "penstock.spring.*");

    protected FaultTestBase() {}

    @AfterEach
    void closeProxy() {
        stopFlows();
        proxied.close();
        proxy.close();
    }

    /** Waits until the client has failed to reconnect a few more times. */
    protected void awaitFailedReconnects() {
        int initialCount = proxy.getRejectedCount();
        await().until(() -> proxy.getRejectedCount() >= initialCount + 3);
    }
}
