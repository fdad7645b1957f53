package penstock.spring.boot;

import io.lettuce.core.SslOptions;
import java.util.List;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.AutoConfigurationPackages;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.annotation.Bean;
import org.springframework.util.StringUtils;
import penstock.spring.Penstock;
import penstock.spring.codec.JavaSerializationCodec;
import penstock.spring.codec.JsonCodec;
import penstock.spring.codec.MessageCodec;

/** Declares the {@link Penstock} bean and its codec. No bean connects to the daemon during startup. */
@AutoConfiguration
@EnableConfigurationProperties(PenstockProperties.class)
public final class PenstockAutoConfiguration {
    @Bean
    @ConditionalOnMissingBean
    Penstock penstock(PenstockProperties properties, MessageCodec codec, ObjectProvider<SslBundles> sslBundles) {
        String bundleName = properties.ssl().bundle();
        SslOptions sslOptions = StringUtils.hasText(bundleName)
                ? ConnectionSettings.createSslOptions(bundleName, sslBundles.getObject())
                : SslOptions.create();
        return new Penstock(ConnectionSettings.createUri(properties), sslOptions, codec);
    }

    @Bean
    @ConditionalOnMissingBean
    MessageCodec penstockCodec(PenstockProperties properties, BeanFactory beanFactory) {
        String[] trustedTypes = StringUtils.toStringArray(
                properties.trustedTypes() != null ? properties.trustedTypes() : getApplicationPatterns(beanFactory));
        String[] transientHeaders = StringUtils.toStringArray(properties.transientHeaders());
        return switch (properties.codec()) {
            case JSON -> new JsonCodec(trustedTypes).withTransientHeaders(transientHeaders);
            case JAVA -> new JavaSerializationCodec(trustedTypes).withTransientHeaders(transientHeaders);
        };
    }

    private static List<String> getApplicationPatterns(BeanFactory beanFactory) {
        if (!AutoConfigurationPackages.has(beanFactory)) {
            return List.of();
        }
        return AutoConfigurationPackages.get(beanFactory).stream()
                .map(name -> name + ".*")
                .toList();
    }
}
