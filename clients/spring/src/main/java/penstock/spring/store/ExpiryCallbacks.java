package penstock.spring.store;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.store.MessageGroupStore;
import org.springframework.integration.store.MessageGroupStore.MessageGroupCallback;
import org.springframework.integration.store.UniqueExpiryCallback;

/** The callbacks for the expired groups of one region. */
final class ExpiryCallbacks {
    private static final Logger LOG = System.getLogger(ExpiryCallbacks.class.getName());

    private final List<Registration> registrations = new CopyOnWriteArrayList<>();

    private record Registration(MessageGroupStore store, MessageGroupCallback callback) {
        boolean isCorrelatingHandler() {
            return callback instanceof UniqueExpiryCallback;
        }
    }

    /** A region has one aggregator or resequencer. One on another store object, as in a restarted flow, is replaced. */
    synchronized void add(MessageGroupStore store, MessageGroupCallback callback) {
        if (registrations.stream()
                .anyMatch(registration -> registration.callback().equals(callback))) {
            return;
        }
        Registration added = new Registration(store, callback);
        if (added.isCorrelatingHandler()) {
            registrations.removeIf(other -> other.isCorrelatingHandler() && other.store() != store);
            if (registrations.stream().anyMatch(Registration::isCorrelatingHandler)) {
                LOG.log(
                        Level.ERROR,
                        "Two aggregators or resequencers share a store, and will expire each other's groups. "
                                + "Give each a region of its own");
            }
        }
        registrations.add(added);
    }

    /** Calls every callback, also after one has failed. */
    void expire(MessageGroupStore store, MessageGroup group, Consumer<RuntimeException> failureHandler) {
        for (Registration registration : registrations) {
            try {
                registration.callback().execute(store, group);
            } catch (RuntimeException e) {
                failureHandler.accept(e);
            }
        }
    }
}
