package penstock.spring.boot;

import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnSingleCandidate;
import org.springframework.boot.health.autoconfigure.contributor.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.context.annotation.Bean;
import org.springframework.dao.DataAccessException;
import penstock.spring.Penstock;

/** Declares the health indicator {@code penstock}. */
@AutoConfiguration(after = PenstockAutoConfiguration.class)
@ConditionalOnClass(ConditionalOnEnabledHealthIndicator.class)
@ConditionalOnSingleCandidate(Penstock.class)
public final class PenstockHealthAutoConfiguration {
    /** Not an {@code AbstractHealthIndicator}, which would log a stack trace for each check during an outage. */
    @Bean
    @ConditionalOnEnabledHealthIndicator("penstock")
    @ConditionalOnMissingBean(name = "penstockHealthIndicator")
    HealthIndicator penstockHealthIndicator(Penstock penstock) {
        return () -> {
            try {
                penstock.ping();
                return Health.up().build();
            } catch (DataAccessException e) {
                return Health.down().withDetail("error", e.getMessage()).build();
            }
        };
    }
}
