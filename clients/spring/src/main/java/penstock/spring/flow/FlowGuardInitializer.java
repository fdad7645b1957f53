package penstock.spring.flow;

import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.integration.config.IntegrationConfigurationInitializer;

/** Registers {@link FlowGuardPostProcessor} in every Spring Integration context, through {@code spring.factories}. */
public final class FlowGuardInitializer implements IntegrationConfigurationInitializer {
    @Override
    public void initialize(ConfigurableListableBeanFactory beanFactory) {
        String beanName = FlowGuardPostProcessor.class.getName();
        BeanDefinitionRegistry registry = (BeanDefinitionRegistry) beanFactory;
        if (!registry.containsBeanDefinition(beanName)) {
            RootBeanDefinition definition = new RootBeanDefinition(FlowGuardPostProcessor.class);
            definition.setRole(BeanDefinition.ROLE_INFRASTRUCTURE);
            registry.registerBeanDefinition(beanName, definition);
        }
    }
}
