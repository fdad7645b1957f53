package penstock.spring.harness;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHandler;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.util.Assert;

/** A handler that records the payload of each attempt, and throws on the first ones. */
public final class FailingHandler implements MessageHandler {
    private final List<Object> attempts = new CopyOnWriteArrayList<>();
    private final QueueChannel handled = new QueueChannel();
    private final int failureCount;

    public FailingHandler(int failureCount) {
        this.failureCount = failureCount;
    }

    @Override
    public synchronized void handleMessage(Message<?> message) {
        attempts.add(message.getPayload());
        Assert.state(attempts.size() > failureCount, "planned failure");
        handled.send(new GenericMessage<>(message.getPayload()));
    }

    public List<Object> getAttempts() {
        return attempts;
    }

    /** Returns the channel that receives the payload of each successful attempt. */
    public QueueChannel getHandled() {
        return handled;
    }
}
