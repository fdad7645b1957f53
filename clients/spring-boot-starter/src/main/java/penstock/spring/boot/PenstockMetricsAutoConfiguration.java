package penstock.spring.boot;

import io.micrometer.core.instrument.binder.MeterBinder;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnSingleCandidate;
import org.springframework.context.annotation.Bean;
import penstock.spring.Penstock;

/** Declares the Micrometer gauges. */
@AutoConfiguration(after = PenstockAutoConfiguration.class)
@ConditionalOnClass(MeterBinder.class)
@ConditionalOnSingleCandidate(Penstock.class)
public final class PenstockMetricsAutoConfiguration {
    @Bean
    MeterBinder penstockQueueMetrics(Penstock penstock) {
        return new QueueMetrics(penstock);
    }
}
