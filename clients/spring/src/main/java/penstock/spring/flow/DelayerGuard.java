package penstock.spring.flow;

import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.dao.CannotAcquireLockException;
import org.springframework.dao.DataAccessException;
import org.springframework.integration.handler.DelayHandler;
import org.springframework.integration.support.channel.ChannelResolverUtils;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.util.function.SingletonSupplier;
import penstock.spring.delivery.HandlingScope;
import penstock.spring.store.DelayedRelease;
import penstock.spring.store.PenstockMessageStore;
import penstock.spring.wire.UnreachableException;

/** Makes a delayer keep each message until it has been sent, send it from one JVM only, and outlast an outage. */
final class DelayerGuard implements MethodInterceptor, AutoCloseable {
    private final DelayHandler delayer;
    private final PenstockMessageStore store;
    private final RetryingScheduler scheduler;
    private final ThreadLocal<TimerRun> currentRun = new ThreadLocal<>();
    private final Runnable unconfirmedCommitListener = this::rescheduleInBackground;
    private final AtomicBoolean reschedulePending = new AtomicBoolean();
    private final AtomicBoolean started = new AtomicBoolean();

    /** One run of a timer's task, which includes the release and its error handling. */
    private static final class TimerRun {
        DelayedRelease release;

        /** Why the release did not start. It is thrown past the delayer, which would report it as a failed send. */
        DataAccessException postponeCause;
    }

    private DelayerGuard(DelayHandler delayer, PenstockMessageStore store, BeanFactory beanFactory) {
        this.delayer = delayer;
        this.store = store;
        this.scheduler = RetryingScheduler.install(delayer, beanFactory, task -> () -> runTimerTask(task));
    }

    /** Call before the delayer is initialized. */
    static Optional<DelayerGuard> install(DelayHandler delayer, BeanFactory beanFactory) {
        Object messageStore = SpringFields.unwrapProxy(SpringFields.read(delayer, "messageStore"));
        if (!(messageStore instanceof PenstockMessageStore store)) {
            return Optional.empty();
        }
        List<Advice> adviceChain = SpringFields.copyList(delayer, "delayedAdviceChain");
        if (adviceChain.stream().anyMatch(DelayerGuard.class::isInstance)) {
            return Optional.empty();
        }
        DelayerGuard guard = new DelayerGuard(delayer, store, beanFactory);
        adviceChain.addFirst(guard);
        delayer.setDelayedAdviceChain(adviceChain);
        guard.wrapErrorChannel(beanFactory);
        DelayedRelease.addUnconfirmedCommitListener(store, guard.unconfirmedCommitListener);
        // The delayer's own rescheduling would fail the startup during an outage. See rescheduleOnStartup.
        SpringFields.<AtomicBoolean>read(delayer, "initialized").set(true);
        return Optional.of(guard);
    }

    void rescheduleOnStartup() {
        if (started.compareAndSet(false, true)) {
            try {
                delayer.reschedulePersistedMessages();
            } catch (UnreachableException _) {
                rescheduleInBackground();
            }
        }
    }

    @Override
    public Object invoke(MethodInvocation invocation) throws Throwable {
        TimerRun run = currentRun.get();
        // Without a run, the application has replaced the scheduler.
        if (run == null || !invocation.getMethod().getName().equals("handleMessage")) {
            return invocation.proceed();
        }
        if (!tryBeginRelease(run, (Message<?>) invocation.getArguments()[0])) {
            return null;
        }
        HandlingScope scope = HandlingScope.open();
        boolean sent = false;
        try {
            invocation.proceed();
            sent = true;
            run.release.markHandled();
            return null;
        } finally {
            scope.close(sent);
        }
    }

    @Override
    public void close() {
        DelayedRelease.removeUnconfirmedCommitListener(store, unconfirmedCommitListener);
    }

    private boolean tryBeginRelease(TimerRun run, Message<?> message) {
        String groupId = SpringFields.read(delayer, "messageGroupId");
        run.release = new DelayedRelease(store, groupId, message.getHeaders().getId());
        try {
            DelayedRelease.Status status = run.release.tryAcquire();
            if (status == DelayedRelease.Status.LOCKED_BY_ANOTHER) {
                // The holder may die before it has sent the message.
                run.postponeCause = new CannotAcquireLockException("Another delayer is releasing the message");
            }
            return status == DelayedRelease.Status.ACQUIRED;
        } catch (DataAccessException e) {
            run.postponeCause = e;
            return false;
        }
    }

    private void runTimerTask(Runnable task) {
        TimerRun run = new TimerRun();
        currentRun.set(run);
        try {
            task.run();
        } finally {
            currentRun.remove();
            if (run.release != null) {
                run.release.close();
            }
        }
        if (run.postponeCause != null) {
            throw run.postponeCause;
        }
    }

    /** The delayer makes no further attempt once its error flow has accepted the failure. */
    private void wrapErrorChannel(BeanFactory beanFactory) {
        MessageChannel configured = SpringFields.read(delayer, "delayedMessageErrorChannel");
        String channelName = SpringFields.read(delayer, "delayedMessageErrorChannelName");
        if (configured == null && channelName == null) {
            return;
        }
        Supplier<MessageChannel> errorChannel = new SingletonSupplier<>(
                configured,
                () -> ChannelResolverUtils.getChannelResolver(beanFactory).resolveDestination(channelName));
        delayer.setDelayedMessageErrorChannel((errorMessage, timeout) -> {
            boolean accepted = errorChannel.get().send(errorMessage, timeout);
            TimerRun run = currentRun.get();
            if (accepted && run != null && run.release != null) {
                run.release.markHandled();
            }
            return accepted;
        });
    }

    /** A message that already has a timer gets a second one, which finds it locked or removed. */
    private void rescheduleInBackground() {
        if (reschedulePending.compareAndSet(false, true)) {
            scheduler.execute(() -> {
                reschedulePending.set(false);
                delayer.reschedulePersistedMessages();
            });
        }
    }
}
