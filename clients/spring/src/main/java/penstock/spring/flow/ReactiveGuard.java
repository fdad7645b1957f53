package penstock.spring.flow;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.reactivestreams.Publisher;
import org.springframework.dao.DataAccessException;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.endpoint.ReactiveStreamsConsumer;
import org.springframework.integration.handler.ReactiveMessageHandlerAdapter;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHandler;
import org.springframework.messaging.PollableChannel;
import org.springframework.util.ErrorHandler;
import penstock.spring.delivery.DeliveryAcknowledgment;
import penstock.spring.delivery.DeliveryAcknowledgment.Settlement;
import penstock.spring.delivery.HandlingScope;
import penstock.spring.delivery.ReceiveScope;
import penstock.spring.wire.UnreachableException;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Scheduler;
import reactor.core.scheduler.Schedulers;

/**
 * Replaces the pipeline of a reactive consumer. Spring's own acknowledges a message before the handler receives it, and
 * terminates on the first failed receive. This one calls the handler itself and emits nothing.
 */
final class ReactiveGuard implements Function<Flux<Message<?>>, Publisher<Message<?>>> {
    private static final Duration RECEIVE_TIMEOUT = Duration.ofSeconds(1);
    private static final Duration DELAY_AFTER_ERROR_REPLY = Duration.ofSeconds(1);

    private final ReactiveStreamsConsumer consumer;
    private final Function<? super Flux<Message<?>>, ? extends Publisher<Message<?>>> userCustomizer;

    private ReactiveGuard(
            ReactiveStreamsConsumer consumer,
            Function<? super Flux<Message<?>>, ? extends Publisher<Message<?>>> userCustomizer) {
        this.consumer = consumer;
        this.userCustomizer = userCustomizer;
    }

    static void install(ReactiveStreamsConsumer consumer) {
        if (!SpringFields.isStoredInPenstock(consumer.getInputChannel())) {
            return;
        }
        Function<? super Flux<Message<?>>, ? extends Publisher<Message<?>>> customizer =
                SpringFields.read(consumer, "reactiveCustomizer");
        if (!(customizer instanceof ReactiveGuard)) {
            consumer.setReactiveCustomizer(new ReactiveGuard(consumer, customizer == null ? flux -> flux : customizer));
        }
    }

    @Override
    public Publisher<Message<?>> apply(Flux<Message<?>> unusedSpringSource) {
        return Flux.defer(() -> new Pipeline().assemble()).retry().onErrorStop();
    }

    /** One subscription. An operator of the user's that throws ends it, and a new one starts. */
    private final class Pipeline {
        private final PollableChannel channel = (PollableChannel) consumer.getInputChannel();
        private final MessageHandler handler = consumer.getHandler();
        private final ErrorHandler errorHandler = SpringFields.read(consumer, "errorHandler");

        /** The deliveries that were emitted and have not reached the handler. */
        private final Set<DeliveryAcknowledgment> inTransit = ConcurrentHashMap.newKeySet();

        private volatile boolean sourceCancelled;

        Flux<Message<?>> assemble() {
            // The receive loop never yields its thread, so it must not share one with the application's tasks.
            Scheduler scheduler = Schedulers.newBoundedElastic(1, Integer.MAX_VALUE, "penstock-reactive", 60, true);
            return Mono.<Message<?>>fromCallable(this::receive)
                    .repeat()
                    .subscribeOn(scheduler)
                    .doOnCancel(() -> sourceCancelled = true)
                    .transform(userCustomizer)
                    .<Message<?>>flatMap(message -> handle(message).then(Mono.empty()))
                    // An operator may discard its queue before it passes the cancellation upstream.
                    .doOnCancel(() -> sourceCancelled = true)
                    .doOnDiscard(Message.class, this::settleDiscarded)
                    .doOnError(failure -> settle(takeAll(), failure))
                    .doFinally(_ -> {
                        releaseAll();
                        scheduler.dispose();
                    });
        }

        private Message<?> receive() {
            Message<?> message;
            try {
                message = ReceiveScope.receiveUnsettled(() -> channel.receive(RECEIVE_TIMEOUT.toMillis()));
            } catch (UnreachableException _) {
                // The outage is logged once, and the next call waits for the next connection attempt.
                return null;
            } catch (RuntimeException e) {
                reportReceiveFailure(e);
                return null;
            }
            if (message == null) {
                return null;
            }
            DeliveryAcknowledgment acknowledgment = DeliveryAcknowledgment.fromHeader(message);
            acknowledgment.startRenewing();
            inTransit.add(acknowledgment);
            if (sourceCancelled) {
                take(message).forEach(taken -> taken.settle(Settlement.RELEASE));
                return null;
            }
            return message;
        }

        private void reportReceiveFailure(RuntimeException failure) {
            if (sourceCancelled) {
                return;
            }
            errorHandler.handleError(failure);
            if (failure instanceof DataAccessException) {
                try {
                    Thread.sleep(DELAY_AFTER_ERROR_REPLY);
                } catch (InterruptedException _) {
                    Thread.currentThread().interrupt();
                }
            }
        }

        private Mono<Void> handle(Message<?> message) {
            // An operator that drops the header, as when it merges a buffer, stands for all that are in transit.
            List<DeliveryAcknowledgment> acknowledgments =
                    DeliveryAcknowledgment.fromHeader(message) == null ? takeAll() : take(message);
            if (handler instanceof ReactiveMessageHandlerAdapter adapter) {
                return Mono.defer(() -> adapter.getDelegate().handleMessage(message))
                        .contextWrite(StaticMessageHeaderAccessor.getReactorContext(message))
                        .doOnSuccess(_ -> settle(acknowledgments, null))
                        .doOnCancel(() -> acknowledgments.forEach(taken -> taken.settle(Settlement.RELEASE)))
                        .doOnError(failure -> settle(acknowledgments, failure))
                        .onErrorComplete();
            }
            HandlingScope scope = HandlingScope.open();
            Throwable failure = null;
            try {
                handler.handleMessage(message);
            } catch (RuntimeException | Error e) {
                failure = e;
            }
            scope.close(failure == null);
            settle(acknowledgments, failure);
            return Mono.empty();
        }

        private void settle(List<DeliveryAcknowledgment> acknowledgments, Throwable failure) {
            acknowledgments.forEach(acknowledgment -> acknowledgment.settleAfterHandler(failure));
            if (failure != null) {
                errorHandler.handleError(failure);
            }
        }

        /** Before cancellation, a discarded message is one that the user's operator filtered out. */
        private void settleDiscarded(Message<?> message) {
            if (!sourceCancelled) {
                take(message).forEach(taken -> taken.settle(Settlement.DELETE));
            }
        }

        private void releaseAll() {
            takeAll().forEach(taken -> taken.settle(Settlement.RELEASE));
        }

        private List<DeliveryAcknowledgment> take(Message<?> message) {
            DeliveryAcknowledgment acknowledgment = DeliveryAcknowledgment.fromHeader(message);
            return acknowledgment != null && inTransit.remove(acknowledgment) ? List.of(acknowledgment) : List.of();
        }

        private List<DeliveryAcknowledgment> takeAll() {
            return inTransit.stream().filter(inTransit::remove).toList();
        }
    }
}
