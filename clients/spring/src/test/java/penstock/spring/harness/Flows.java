package penstock.spring.harness;

import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.PollerSpec;
import org.springframework.integration.dsl.Pollers;
import org.springframework.integration.dsl.context.IntegrationFlowContext;
import org.springframework.messaging.MessageChannel;

/** A Spring Integration context to which flows are added as it runs. */
public final class Flows implements AutoCloseable {
    private final AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();

    /** @param initialFlows are beans of the context, and so receive its refresh event */
    public Flows(IntegrationFlow... initialFlows) {
        context.register(Integration.class);
        for (int index = 0; index < initialFlows.length; index++) {
            IntegrationFlow flow = initialFlows[index];
            context.registerBean("flow" + index, IntegrationFlow.class, () -> flow);
        }
        context.refresh();
    }

    /** Starts a flow, and returns its input. */
    public MessageChannel startFlow(IntegrationFlow flow) {
        return context.getBean(IntegrationFlowContext.class)
                .registration(flow)
                .register()
                .getInputChannel();
    }

    public ApplicationContext getContext() {
        return context;
    }

    /** Returns a poller with a minimal delay that discards the errors that tests cause. */
    public static PollerSpec createPoller() {
        return Pollers.fixedDelay(1).receiveTimeout(200).errorChannel("nullChannel");
    }

    @Override
    public void close() {
        context.close();
    }

    @Configuration(proxyBeanMethods = false)
    @EnableIntegration
    public static class Integration {
        Integration() {}
    }
}
