package penstock.spring.transaction;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.OptimisticLockingFailureException;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.RefusedException;
import penstock.spring.wire.Reply;

/** The writes of one Spring transaction. They are buffered in the JVM, and sent as one MULTI on commit. */
public final class Transaction {
    public enum Outcome {
        COMMITTED,
        ROLLED_BACK,
        /** Another writer changed a group that the transaction had read. Nothing was written. */
        CONFLICT,
        /** The connection failed during the commit, so either all writes or none were applied. */
        CONNECTION_LOST,
        /** The daemon replied with an error. EXEC may have applied the other writes. */
        REJECTED
    }

    /** What a store keeps for the duration of one transaction. */
    public interface State {
        /** Returns an action that restores the present state. It can run more than once. */
        Runnable createSnapshot();
    }

    private final ConnectionManager connections;
    private final RetryQueue retryQueue;
    private final List<Write> writes = new ArrayList<>();
    private final List<Precondition> preconditions = new ArrayList<>();
    private final List<Consumer<Outcome>> writeCallbacks = new ArrayList<>();
    private final List<Runnable> completionCallbacks = new ArrayList<>();
    private final Map<Object, State> states = new HashMap<>();
    private CommitMarker commitMarker;
    private boolean completed;
    private boolean rollbackOnly;

    private record Write(TypedKey key, Command command, Consumer<Reply> replyHandler) {}

    /** @param verifier throws if the reply to {@code read} shows that the commit would fail */
    private record Precondition(Command read, Consumer<Reply> verifier) {}

    record Savepoint(
            int writeCount,
            int preconditionCount,
            int callbackCount,
            Set<Object> stateKeys,
            List<Runnable> snapshots) {}

    Transaction(ConnectionManager connections, RetryQueue retryQueue) {
        this.connections = connections;
        this.retryQueue = retryQueue;
    }

    public static OptimisticLockingFailureException createConflictException() {
        return new OptimisticLockingFailureException("Nothing was stored, because another thread changed a message "
                + "group that this transaction had read. A PenstockLockRegistry prevents that");
    }

    public void write(TypedKey key, Command command) {
        write(key, command, _ -> {});
    }

    /** @param replyHandler receives the reply to {@code command} if the transaction commits */
    public void write(TypedKey key, Command command, Consumer<Reply> replyHandler) {
        writes.add(new Write(key, command, replyHandler));
    }

    /** Adds a check that runs before another transaction manager commits, and rolls it back by throwing. */
    public void addPrecondition(Command read, Consumer<Reply> verifier) {
        preconditions.add(new Precondition(read, verifier));
    }

    /** Reports the outcome of the preceding writes: on completion, or on a rollback to an earlier savepoint. */
    public void addWriteCallback(Consumer<Outcome> callback) {
        writeCallbacks.add(callback);
    }

    /** Adds an action that runs on completion, whatever the outcome. It must not throw. */
    public void addCompletionCallback(Runnable callback) {
        completionCallbacks.add(callback);
    }

    public <T extends State> T getState(Object key, Class<T> type, Supplier<T> factory) {
        return type.cast(states.computeIfAbsent(key, _ -> factory.get()));
    }

    Savepoint createSavepoint() {
        List<Runnable> snapshots =
                states.values().stream().map(State::createSnapshot).toList();
        return new Savepoint(
                writes.size(), preconditions.size(), writeCallbacks.size(), Set.copyOf(states.keySet()), snapshots);
    }

    void rollBackTo(Savepoint savepoint) {
        if (completed) {
            return;
        }
        truncate(writes, savepoint.writeCount());
        truncate(preconditions, savepoint.preconditionCount());
        states.keySet().retainAll(savepoint.stateKeys());
        savepoint.snapshots().forEach(Runnable::run);
        truncate(writeCallbacks, savepoint.callbackCount()).forEach(callback -> callback.accept(Outcome.ROLLED_BACK));
    }

    /** Commits a transaction that has no other resource. The caller is told of any failure. */
    void commit() {
        completeAfter(() -> {
            if (writes.isEmpty()) {
                return;
            }
            retryQueue.flush();
            List<Precondition> typeChecks = createTypeChecks();
            // With one key, an error for its type fails every write alike.
            if (typeChecks.size() > 1) {
                verify(typeChecks);
            }
            handleReplies(connections.executeAtomically(listCommands()));
        });
    }

    /** Throws, before another resource commits, if the daemon is unreachable or would not accept the writes. */
    void prepare() {
        try {
            verifyAndCreateMarker();
        } catch (RuntimeException e) {
            complete(classifyFailure(e));
            throw e;
        }
    }

    /** Commits after another resource has committed. That cannot be undone, so a connection failure is retried. */
    void commitPrepared() {
        completeAfter(() -> {
            if (writes.isEmpty()) {
                deleteMarker();
                return;
            }
            String description = "store the " + writes.size() + " writes of a committed transaction";
            retryQueue.runOrEnqueue(description, this::commitAtMostOnce, this::commitAtMostOnce);
        });
    }

    void rollBack() {
        if (!completed) {
            deleteMarker();
            complete(Outcome.ROLLED_BACK);
        }
    }

    boolean isCompleted() {
        return completed;
    }

    void setRollbackOnly() {
        rollbackOnly = true;
    }

    boolean isRollbackOnly() {
        return rollbackOnly;
    }

    private void verifyAndCreateMarker() {
        if (!writes.isEmpty() && commitMarker == null) {
            List<Precondition> checks = new ArrayList<>(createTypeChecks());
            checks.addAll(preconditions);
            verify(checks);
            commitMarker = CommitMarker.create(connections);
        }
    }

    private void commitAtMostOnce() {
        // Without a marker, the first write came too late for prepare().
        verifyAndCreateMarker();
        List<Command> commands = new ArrayList<>(listCommands());
        commands.add(commitMarker.createDeleteCommand());
        Reply replies = connections.executeAtomically(commands);
        if (replies.isNull() && !commitMarker.delete()) {
            // An earlier attempt committed and deleted the marker.
            return;
        }
        handleReplies(replies);
    }

    private void deleteMarker() {
        if (commitMarker != null) {
            retryQueue.runOrEnqueue("delete a commit marker", commitMarker::delete);
        }
    }

    private List<Command> listCommands() {
        return writes.stream().map(Write::command).toList();
    }

    /** EXEC runs the remaining commands after one fails, which would acknowledge an input whose output was rejected. */
    private List<Precondition> createTypeChecks() {
        return writes.stream()
                .map(Write::key)
                .distinct()
                .map(key -> new Precondition(new Command("TYPE", key.name()), key::verifyType))
                .toList();
    }

    private void verify(List<Precondition> checks) {
        Reply replies = connections.executeAtomically(
                checks.stream().map(Precondition::read).toList());
        for (int index = 0; index < checks.size(); index++) {
            checks.get(index).verifier().accept(replies.get(index));
        }
    }

    private void handleReplies(Reply replies) {
        if (replies.isNull()) {
            throw createConflictException();
        }
        for (int index = 0; index < writes.size(); index++) {
            writes.get(index).replyHandler().accept(replies.get(index));
        }
    }

    private void completeAfter(Runnable commitAction) {
        try {
            commitAction.run();
        } catch (RuntimeException e) {
            complete(classifyFailure(e));
            throw e;
        }
        complete(Outcome.COMMITTED);
    }

    private static Outcome classifyFailure(RuntimeException failure) {
        return switch (failure) {
            case OptimisticLockingFailureException _ -> Outcome.CONFLICT;
            case RefusedException _ -> Outcome.REJECTED;
            case DataAccessException e when RetryQueue.isConnectionFailure(e) -> Outcome.CONNECTION_LOST;
            default -> Outcome.ROLLED_BACK;
        };
    }

    private void complete(Outcome outcome) {
        if (!completed) {
            completed = true;
            writeCallbacks.forEach(callback -> callback.accept(outcome));
            completionCallbacks.forEach(Runnable::run);
        }
    }

    /** Removes and returns the elements from index {@code size} on. */
    private static <T> List<T> truncate(List<T> list, int size) {
        List<T> tail = list.subList(Math.min(size, list.size()), list.size());
        List<T> removed = List.copyOf(tail);
        tail.clear();
        return removed;
    }
}
