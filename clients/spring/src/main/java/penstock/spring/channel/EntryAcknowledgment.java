package penstock.spring.channel;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import org.springframework.messaging.Message;
import penstock.spring.codec.MessageCodec;
import penstock.spring.delivery.DeliveryAcknowledgment;
import penstock.spring.transaction.Transaction;
import penstock.spring.transaction.TypedKey;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Lease;
import penstock.spring.wire.RefusedException;

/** Settles one delivered stream entry. Deleting it does not wait for the reply, and is retried if that never comes. */
final class EntryAcknowledgment extends DeliveryAcknowledgment {
    private final ConsumerGroup consumerGroup;
    private final ConnectionManager connections;
    private final ConsumerGroup.Consumer consumer;
    private final ConsumerGroup.EntryRef entry;
    private final Map<String, byte[]> fields;
    private volatile UUID messageId;
    private volatile Lease lease;

    EntryAcknowledgment(
            ConsumerGroup consumerGroup,
            ConsumerGroup.Consumer consumer,
            ConsumerGroup.EntryRef entry,
            Map<String, byte[]> fields) {
        this.consumerGroup = consumerGroup;
        this.connections = consumerGroup.connections;
        this.consumer = consumer;
        this.entry = entry;
        this.fields = fields;
    }

    boolean isDeliveryOf(Message<?> message, ConsumerGroup group) {
        return group == consumerGroup && Objects.equals(message.getHeaders().getId(), messageId);
    }

    ConsumerGroup.EntryRef getEntry() {
        return entry;
    }

    Message<?> decodeMessage(MessageCodec codec) {
        Message<?> message = codec.decode(fields);
        messageId = message.getHeaders().getId();
        return message;
    }

    void joinTransaction(Transaction transaction) {
        markTransactional();
        startRenewing();
        transaction.write(TypedKey.ofStream(entry.stream()), createDeleteCommand());
        transaction.addWriteCallback(outcome -> {
            stopRenewing();
            switch (outcome) {
                case COMMITTED -> consumer.unsettled().remove(this);
                case CONFLICT -> settle(Settlement.RELEASE);
                case ROLLED_BACK -> settle(chooseFailureSettlement(false));
                case CONNECTION_LOST -> settle(chooseFailureSettlement(true));
                case REJECTED -> {
                    consumerGroup.retryQueue.runOrEnqueue("restore " + this, this::restoreIfDeleted);
                    settle(Settlement.RETRY);
                }
            }
        });
    }

    @Override
    public void startRenewing() {
        if (lease == null && !isAcknowledged()) {
            lease = new Lease(
                    connections,
                    consumerGroup.settings.lease(),
                    () -> connections.submitAndForget(new Command(
                            "XCLAIM", entry.stream(), ConsumerGroup.NAME, consumer.name(), 0, entry.id(), "JUSTID")));
        }
    }

    @Override
    protected void stopRenewing() {
        if (lease != null) {
            lease.cancel();
        }
    }

    @Override
    protected void writeSettlement(Settlement settlement) {
        switch (settlement) {
            case DELETE -> delete();
            case RETRY -> nack("FAIL");
            case RELEASE -> nack("SILENT");
            case REJECT -> {
                if (consumerGroup.settings.deadLetterChannel() == null) {
                    delete();
                } else {
                    nack("FATAL");
                }
            }
        }
    }

    @Override
    protected boolean tryExemptFromBackOff() {
        return consumerGroup.tryExemptFromBackOff(entry);
    }

    @Override
    public String toString() {
        return "entry " + entry.id() + " of " + entry.stream();
    }

    private void delete() {
        connections.submit(createDeleteCommand()).whenComplete((_, failure) -> {
            if (failure == null) {
                consumer.unsettled().remove(this);
            } else {
                consumerGroup.retryQueue.enqueue("acknowledge " + this, () -> sendSettlement(createDeleteCommand()));
            }
        });
    }

    private void nack(String mode) {
        Command nack = new Command("XNACK", entry.stream(), ConsumerGroup.NAME, mode).withIds(List.of(entry.id()));
        consumerGroup.retryQueue.runOrEnqueue("requeue " + this, () -> sendSettlement(nack));
    }

    private void sendSettlement(Command command) {
        try {
            connections.execute(command);
        } catch (RefusedException e) {
            if (!ConsumerGroup.isGroupMissing(e)) {
                throw e;
            }
        }
        consumer.unsettled().remove(this);
    }

    /** EXEC does not roll back. If it rejected another command and deleted this entry, the entry is added again. */
    private void restoreIfDeleted() {
        Command lookUp = new Command("XRANGE", entry.stream(), entry.id(), entry.id());
        if (connections.execute(lookUp).asList().isEmpty()) {
            connections.execute(new Command("XADD", entry.stream(), "*").withFields(fields));
        }
    }

    private Command createDeleteCommand() {
        return new Command("XACKDEL", entry.stream(), ConsumerGroup.NAME).withIds(List.of(entry.id()));
    }
}
