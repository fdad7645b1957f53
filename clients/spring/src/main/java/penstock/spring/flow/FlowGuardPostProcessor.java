package penstock.spring.flow;

import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.aopalliance.aop.Advice;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.support.NameMatchMethodPointcutAdvisor;
import org.springframework.beans.factory.config.DestructionAwareBeanPostProcessor;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationContextAware;
import org.springframework.context.ApplicationListener;
import org.springframework.context.event.ContextRefreshedEvent;
import org.springframework.core.PriorityOrdered;
import org.springframework.integration.config.ConsumerEndpointFactoryBean;
import org.springframework.integration.endpoint.PollingConsumer;
import org.springframework.integration.endpoint.ReactiveStreamsConsumer;
import org.springframework.integration.handler.DelayHandler;
import org.springframework.integration.handler.MessageHandlerChain;
import org.springframework.integration.splitter.AbstractMessageSplitter;
import org.springframework.messaging.MessageHandler;

/**
 * Guards the endpoints that use Penstock, so that a failed handler or an outage loses no message. Spring's components
 * remove a message from their store before or regardless of its handling. Of all other beans, only the
 * splitters are advised, since they may feed such an aggregator.
 */
public final class FlowGuardPostProcessor
        implements DestructionAwareBeanPostProcessor,
                ApplicationContextAware,
                ApplicationListener<ContextRefreshedEvent>,
                PriorityOrdered {
    private final Map<Object, DelayerGuard> delayerGuards = Collections.synchronizedMap(new IdentityHashMap<>());
    private ApplicationContext context;

    @Override
    public void setApplicationContext(ApplicationContext context) {
        this.context = context;
    }

    @Override
    public int getOrder() {
        return LOWEST_PRECEDENCE;
    }

    @Override
    public Object postProcessBeforeInitialization(Object bean, String beanName) {
        switch (bean) {
            case DelayHandler delayer ->
                DelayerGuard.install(delayer, context).ifPresent(guard -> delayerGuards.put(delayer, guard));
            case ConsumerEndpointFactoryBean factory ->
                installHandlerGuard(factory.getHandler()).ifPresent(guard -> {
                    List<Advice> adviceChain = SpringFields.copyList(factory, "adviceChain");
                    adviceChain.add(guard);
                    factory.setAdviceChain(adviceChain);
                });
            case MessageHandlerChain chain -> guardChain(chain);
            default -> {}
        }
        return bean;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String beanName) {
        switch (bean instanceof ConsumerEndpointFactoryBean factory ? factory.getObject() : bean) {
            case PollingConsumer consumer -> PollerGuard.install(consumer);
            case ReactiveStreamsConsumer consumer -> ReactiveGuard.install(consumer);
            case null, default -> {}
        }
        return bean;
    }

    @Override
    public boolean requiresDestruction(Object bean) {
        return delayerGuards.containsKey(bean);
    }

    @Override
    public void postProcessBeforeDestruction(Object bean, String beanName) {
        DelayerGuard guard = delayerGuards.remove(bean);
        if (guard != null) {
            guard.close();
        }
    }

    @Override
    public void onApplicationEvent(ContextRefreshedEvent event) {
        if (event.getApplicationContext() == context) {
            new ArrayList<>(delayerGuards.values()).forEach(DelayerGuard::rescheduleOnStartup);
        }
    }

    /** Returns the advice for {@code handleMessage}, if the handler needs one. */
    private Optional<Advice> installHandlerGuard(MessageHandler handler) {
        if (SpringFields.unwrapProxy(handler) instanceof AbstractMessageSplitter) {
            return Optional.of(SplitterGuard.INSTANCE);
        }
        return CorrelationGuard.install(handler, context).map(Advice.class::cast);
    }

    private void guardChain(MessageHandlerChain chain) {
        if (SpringFields.read(chain, "handlers") != null) {
            chain.setHandlers(chain.getHandlers().stream()
                    .map(handler -> installHandlerGuard(handler)
                            .map(guard -> createProxy(handler, guard))
                            .orElse(handler))
                    .toList());
        }
    }

    private MessageHandler createProxy(MessageHandler handler, Advice guard) {
        NameMatchMethodPointcutAdvisor advisor = new NameMatchMethodPointcutAdvisor(guard);
        advisor.addMethodName("handleMessage");
        ProxyFactory proxyFactory = new ProxyFactory(handler);
        proxyFactory.addAdvisor(advisor);
        return (MessageHandler) proxyFactory.getProxy(context.getClassLoader());
    }
}
