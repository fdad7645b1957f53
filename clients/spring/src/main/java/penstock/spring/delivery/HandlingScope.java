package penstock.spring.delivery;

import java.util.ArrayList;
import java.util.List;

/**
 * One attempt to handle a message that is retried if it fails. Outside a transaction, stores register here how to undo
 * the writes that a retry must not find, such as the first parts of a message that is split and then aggregated.
 */
public final class HandlingScope {
    private static final ThreadLocal<HandlingScope> CURRENT = new ThreadLocal<>();

    private final HandlingScope parent = CURRENT.get();
    private final List<Runnable> undoActions = new ArrayList<>();
    private boolean hasFailedChild;

    private HandlingScope() {}

    public static HandlingScope open() {
        HandlingScope scope = new HandlingScope();
        CURRENT.set(scope);
        return scope;
    }

    /** Runs {@code action}, which must not throw, if any scope that is open on this thread fails. */
    public static void addUndoAction(Runnable action) {
        HandlingScope scope = CURRENT.get();
        if (scope != null) {
            scope.undoActions.add(action);
        }
    }

    /** Returns true if a scope that was opened inside this one has failed. */
    public boolean hasFailedChild() {
        return hasFailedChild;
    }

    public void close(boolean succeeded) {
        CURRENT.set(parent);
        if (succeeded) {
            undoActions.forEach(HandlingScope::addUndoAction);
            return;
        }
        undoActions.reversed().forEach(Runnable::run);
        if (parent != null) {
            parent.hasFailedChild = true;
        }
    }
}
