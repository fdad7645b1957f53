package penstock.spring.channel;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.springframework.integration.channel.AbstractPollableChannel;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.MessageHandler;
import org.springframework.messaging.support.ChannelInterceptor;
import org.springframework.messaging.support.ExecutorChannelInterceptor;
import org.springframework.util.Assert;
import penstock.spring.codec.MessageCodec;
import penstock.spring.delivery.DeliveryAcknowledgment;
import penstock.spring.delivery.ReceiveScope;

/**
 * A durable pollable channel. Receivers block on the daemon, and take no lock in the JVM.
 *
 * <p>A message leaves the queue when the consumer's handler returns, or when the receiver's transaction commits. If the
 * handler throws or the JVM dies, it is redelivered. Code that calls {@link #receive} outside both settles it through
 * the {@code acknowledgmentCallback} header.
 */
public final class PenstockChannel extends AbstractPollableChannel {
    private final StreamQueue queue;
    private final MessageCodec codec;
    private final ChannelInterceptor acknowledgingInterceptor = new AcknowledgingInterceptor();

    public PenstockChannel(Queues queues, MessageCodec codec, String name, QueueSettings settings) {
        Assert.isTrue(
                !name.equals(settings.deadLetterChannel()),
                () -> "The channel '" + name + "' cannot receive its own dead letters");
        this.queue = queues.open(Queues.toChannelPrefix(name), settings);
        this.codec = codec;
        addInterceptor(acknowledgingInterceptor);
    }

    /** Counts the messages that are queued, being handled or waiting for a retry. */
    public int getQueueSize() {
        return queue.size();
    }

    @Override
    public void setInterceptors(List<ChannelInterceptor> interceptors) {
        List<ChannelInterceptor> otherInterceptors = new ArrayList<>(interceptors);
        otherInterceptors.remove(acknowledgingInterceptor);
        super.setInterceptors(otherInterceptors);
        addInterceptor(0, acknowledgingInterceptor);
    }

    @Override
    public Message<?> receive(long timeout) {
        return ReceiveScope.receiveUnsettled(() -> super.receive(timeout));
    }

    @Override
    protected boolean doSend(Message<?> message, long timeout) {
        queue.send(message, codec);
        return true;
    }

    @Override
    protected Message<?> doReceive(long timeout) {
        try {
            return queue.poll(codec, timeout < 0 ? Long.MAX_VALUE : TimeUnit.MILLISECONDS.toNanos(timeout))
                    .map(delivery -> {
                        ReceiveScope.putHeader(delivery.message(), delivery.acknowledgment());
                        return ReceiveScope.deliver(delivery.message(), delivery.acknowledgment());
                    })
                    .orElse(null);
        } catch (InterruptedException _) {
            Thread.currentThread().interrupt();
            return null;
        }
    }

    /** Settles the messages of a polling consumer that is not a bean, and so has no {@link ReceiveScope}. */
    private static final class AcknowledgingInterceptor implements ExecutorChannelInterceptor {
        /** Per thread, since a later interceptor may replace the message and its headers. */
        private final ThreadLocal<DeliveryAcknowledgment> current = new ThreadLocal<>();

        @Override
        public Message<?> beforeHandle(Message<?> message, MessageChannel channel, MessageHandler handler) {
            DeliveryAcknowledgment acknowledgment = DeliveryAcknowledgment.fromHeader(message);
            if (acknowledgment != null && !acknowledgment.isBeingHandled()) {
                acknowledgment.beginHandling();
                current.set(acknowledgment);
            }
            return message;
        }

        @Override
        public void afterMessageHandled(
                Message<?> message, MessageChannel channel, MessageHandler handler, Exception failure) {
            DeliveryAcknowledgment acknowledgment = current.get();
            if (acknowledgment != null) {
                current.remove();
                acknowledgment.endHandling(failure);
            }
        }
    }
}
