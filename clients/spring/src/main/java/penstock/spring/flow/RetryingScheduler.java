package penstock.spring.flow;

import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.ScheduledFuture;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.task.TaskRejectedException;
import org.springframework.dao.CannotAcquireLockException;
import org.springframework.integration.context.IntegrationContextUtils;
import org.springframework.integration.context.IntegrationObjectSupport;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.Trigger;
import org.springframework.util.function.SingletonSupplier;
import penstock.spring.wire.UnreachableException;

/**
 * The scheduler of a delayer or aggregator. Their one-shot timers are the only trigger of a stored message's release,
 * so a timer whose task throws is set again, with exponential back-off.
 */
final class RetryingScheduler implements TaskScheduler {
    private static final Duration MIN_RETRY_DELAY = Duration.ofSeconds(1);
    private static final Duration MAX_RETRY_DELAY = Duration.ofMinutes(1);

    private final Supplier<TaskScheduler> delegate;
    private final UnaryOperator<Runnable> taskDecorator;

    private RetryingScheduler(Supplier<TaskScheduler> delegate, UnaryOperator<Runnable> taskDecorator) {
        this.delegate = delegate;
        this.taskDecorator = taskDecorator;
    }

    static RetryingScheduler install(
            IntegrationObjectSupport component, BeanFactory beanFactory, UnaryOperator<Runnable> taskDecorator) {
        TaskScheduler configured = SpringFields.read(component, "taskScheduler");
        RetryingScheduler scheduler = new RetryingScheduler(
                new SingletonSupplier<>(configured, () -> IntegrationContextUtils.getTaskScheduler(beanFactory)),
                taskDecorator);
        component.setTaskScheduler(scheduler);
        return scheduler;
    }

    /** Runs {@code task} on the scheduler now, unless that has been shut down. */
    void execute(Runnable task) {
        scheduleAttempt(task, Duration.ZERO, MIN_RETRY_DELAY);
    }

    @Override
    public ScheduledFuture<?> schedule(Runnable task, Instant startTime) {
        return delegate.get().schedule(() -> runAttempt(task, MIN_RETRY_DELAY), startTime);
    }

    private void runAttempt(Runnable task, Duration retryDelay) {
        try {
            taskDecorator.apply(task).run();
        } catch (UnreachableException | CannotAcquireLockException _) {
            // Neither is a failure of the task, and an outage is logged once.
            scheduleAttempt(task, MIN_RETRY_DELAY, retryDelay);
        } catch (TaskRejectedException e) {
            // The task set a timer. Only a scheduler that is shutting down rejects the retry too.
            if (scheduleAttempt(task, retryDelay, retryDelay)) {
                throw e;
            }
        } catch (RuntimeException e) {
            Duration doubled = retryDelay.multipliedBy(2);
            scheduleAttempt(task, retryDelay, doubled.compareTo(MAX_RETRY_DELAY) < 0 ? doubled : MAX_RETRY_DELAY);
            throw e;
        }
    }

    /** Returns false if the scheduler is shutting down. The messages then stay stored. */
    private boolean scheduleAttempt(Runnable task, Duration delay, Duration retryDelay) {
        try {
            delegate.get()
                    .schedule(
                            () -> runAttempt(task, retryDelay),
                            getClock().instant().plus(delay));
            return true;
        } catch (TaskRejectedException _) {
            return false;
        }
    }

    @Override
    public Clock getClock() {
        return delegate.get().getClock();
    }

    @Override
    public ScheduledFuture<?> schedule(Runnable task, Trigger trigger) {
        return delegate.get().schedule(task, trigger);
    }

    @Override
    public ScheduledFuture<?> scheduleAtFixedRate(Runnable task, Instant startTime, Duration period) {
        return delegate.get().scheduleAtFixedRate(task, startTime, period);
    }

    @Override
    public ScheduledFuture<?> scheduleAtFixedRate(Runnable task, Duration period) {
        return delegate.get().scheduleAtFixedRate(task, period);
    }

    @Override
    public ScheduledFuture<?> scheduleWithFixedDelay(Runnable task, Instant startTime, Duration delay) {
        return delegate.get().scheduleWithFixedDelay(task, startTime, delay);
    }

    @Override
    public ScheduledFuture<?> scheduleWithFixedDelay(Runnable task, Duration delay) {
        return delegate.get().scheduleWithFixedDelay(task, delay);
    }
}
