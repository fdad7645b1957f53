package penstock.spring.flow;

import java.util.List;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.integration.endpoint.PollingConsumer;
import penstock.spring.delivery.ReceiveScope;
import penstock.spring.wire.UnreachableException;

/** The innermost advice of a poller. It settles the polled message after the handler. */
final class PollerGuard implements MethodInterceptor {
    private static final PollerGuard INSTANCE = new PollerGuard();

    private PollerGuard() {}

    static void install(PollingConsumer consumer) {
        if (!SpringFields.isStoredInPenstock(consumer.getInputChannel())) {
            return;
        }
        List<Advice> adviceChain = SpringFields.copyList(consumer, "adviceChain");
        if (!adviceChain.contains(INSTANCE)) {
            adviceChain.add(INSTANCE);
            consumer.setAdviceChain(adviceChain);
        }
    }

    @Override
    public Object invoke(MethodInvocation invocation) throws Throwable {
        try {
            return ReceiveScope.receiveAndHandle(invocation::proceed);
        } catch (UnreachableException _) {
            // Spring wraps a handler's exception, so this one is from the receive. The outage is logged once.
            return null;
        }
    }
}
