package penstock.spring.flow;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import java.util.function.UnaryOperator;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.integration.aggregator.AbstractCorrelatingMessageHandler;
import org.springframework.integration.aggregator.MessageGroupProcessor;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.integration.util.CheckedCallable;
import org.springframework.messaging.MessageHandler;
import org.springframework.util.ReflectionUtils;
import penstock.spring.store.CorrelationScope;
import penstock.spring.store.PenstockMessageStore;

/** Runs each step of an aggregator or resequencer in a {@link CorrelationScope}, under the lock of the group. */
final class CorrelationGuard implements MethodInterceptor, MessageGroupProcessor {
    private static final Logger LOG = System.getLogger(CorrelationGuard.class.getName());

    private final AbstractCorrelatingMessageHandler handler;
    private final PenstockMessageStore store;
    private final MessageGroupProcessor forceReleaseProcessor;
    private final RetryingScheduler scheduler;
    private final Method scheduleTimeoutMethod;
    private final boolean isSequenceAware;
    private final ThreadLocal<List<Lock>> deferredUnlocks = new ThreadLocal<>();

    private CorrelationGuard(
            AbstractCorrelatingMessageHandler handler,
            PenstockMessageStore store,
            MessageGroupProcessor forceReleaseProcessor,
            BeanFactory beanFactory) {
        this.handler = handler;
        this.store = store;
        this.isSequenceAware = SpringFields.<Boolean>read(handler, "sequenceAware");
        this.forceReleaseProcessor = forceReleaseProcessor;
        this.scheduler = RetryingScheduler.install(handler, beanFactory, UnaryOperator.identity());
        this.scheduleTimeoutMethod = ReflectionUtils.findMethod(
                AbstractCorrelatingMessageHandler.class, "scheduleGroupToForceComplete", MessageGroup.class);
        ReflectionUtils.makeAccessible(scheduleTimeoutMethod);
    }

    /** Returns the advice for {@code handleMessage} of an initialized handler, if it correlates on a Penstock store. */
    static Optional<CorrelationGuard> install(MessageHandler messageHandler, BeanFactory beanFactory) {
        if (!(SpringFields.unwrapProxy(messageHandler) instanceof AbstractCorrelatingMessageHandler handler
                && SpringFields.unwrapProxy(handler.getMessageStore()) instanceof PenstockMessageStore store)) {
            return Optional.empty();
        }
        MessageGroupProcessor processor = SpringFields.read(handler, "forceReleaseProcessor");
        if (processor instanceof CorrelationGuard installed) {
            return Optional.of(installed);
        }
        CorrelationGuard guard = new CorrelationGuard(handler, store, processor, beanFactory);
        SpringFields.write(handler, "forceReleaseProcessor", guard);
        if (!SpringFields.<Boolean>read(handler, "releaseLockBeforeSend")) {
            LockRegistry<?> registry = SpringFields.read(handler, "lockRegistry");
            LockRegistry<Lock> deferringRegistry = key -> guard.new DeferredUnlockLock(registry.obtain(key));
            SpringFields.write(handler, "lockRegistry", deferringRegistry);
        }
        return Optional.of(guard);
    }

    @Override
    public Object invoke(MethodInvocation invocation) throws Throwable {
        CorrelationScope scope = CorrelationScope.openForAdd(store);
        try {
            return runInScope(scope, ((ProxyMethodInvocation) invocation).invocableClone()::proceed);
        } catch (Throwable e) {
            if (scope.needsRetry()) {
                return invoke(invocation);
            }
            restoreGroupTimeout(scope.getGroupId());
            throw e;
        }
    }

    @Override
    public Object processMessageGroup(MessageGroup group) {
        return this.<RuntimeException>runInScope(
                CorrelationScope.openForRelease(store, group.getGroupId()),
                () -> forceReleaseProcessor.processMessageGroup(group));
    }

    private <E extends Throwable> Object runInScope(CorrelationScope scope, CheckedCallable<Object, E> step) throws E {
        List<Lock> outerUnlocks = deferredUnlocks.get();
        List<Lock> unlocks = new ArrayList<>(1);
        deferredUnlocks.set(unlocks);
        try {
            Object result;
            try {
                result = step.call();
            } catch (Throwable e) {
                scope.rollBack(e);
                throw e;
            }
            scope.commit();
            return result;
        } finally {
            deferredUnlocks.set(outerUnlocks);
            unlocks.forEach(CorrelationGuard::unlockQuietly);
        }
    }

    /** Spring cancels the group's timer before each add, and sets none if the step then fails. */
    private void restoreGroupTimeout(Object groupId) {
        if (groupId == null || SpringFields.read(handler, "groupTimeoutExpression") == null) {
            return;
        }
        scheduler.execute(() -> {
            MessageGroup group = store.getMessageGroup(groupId);
            if (group.size() > 0) {
                ReflectionUtils.invokeMethod(scheduleTimeoutMethod, handler, group);
            }
        });
    }

    /** The step is complete, so an exception here would only make its message be handled twice. */
    private static void unlockQuietly(Lock lock) {
        try {
            lock.unlock();
        } catch (RuntimeException e) {
            LOG.log(Level.WARNING, "Could not unlock a message group: " + e);
        }
    }

    /** Stays locked until the scope has applied or undone its writes. */
    private final class DeferredUnlockLock implements Lock {
        private final Lock delegate;

        DeferredUnlockLock(Lock delegate) {
            this.delegate = delegate;
        }

        @Override
        public void unlock() {
            List<Lock> unlocks = deferredUnlocks.get();
            if (unlocks == null) {
                delegate.unlock();
            } else {
                unlocks.add(delegate);
            }
        }

        @Override
        public void lock() {
            delegate.lock();
        }

        @Override
        public void lockInterruptibly() throws InterruptedException {
            delegate.lockInterruptibly();
            // Spring reads the group next. Unless it checks sequence numbers, only the complete flag decides on the
            // add.
            if (!isSequenceAware) {
                CorrelationScope.allowRecentHeader(store);
            }
        }

        @Override
        public boolean tryLock() {
            return delegate.tryLock();
        }

        @Override
        public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
            return delegate.tryLock(time, unit);
        }

        @Override
        public Condition newCondition() {
            return delegate.newCondition();
        }
    }
}
