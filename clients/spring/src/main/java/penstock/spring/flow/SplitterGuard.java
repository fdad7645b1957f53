package penstock.spring.flow;

import org.aopalliance.intercept.MethodInvocation;
import org.springframework.integration.handler.advice.HandleMessageAdvice;
import penstock.spring.delivery.HandlingScope;

/**
 * Removes the earlier parts of a message from their groups if an aggregator on Penstock fails on a later part. A sender
 * that retries the message would otherwise complete the group with duplicates of its first parts.
 */
final class SplitterGuard implements HandleMessageAdvice {
    static final SplitterGuard INSTANCE = new SplitterGuard();

    private SplitterGuard() {}

    @Override
    public Object invoke(MethodInvocation invocation) throws Throwable {
        HandlingScope scope = HandlingScope.open();
        boolean returned = false;
        try {
            Object result = invocation.proceed();
            returned = true;
            return result;
        } finally {
            scope.close(returned || !scope.hasFailedChild());
        }
    }
}
