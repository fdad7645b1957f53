package penstock.spring.boot;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.health.contributor.Status;
import org.springframework.boot.ssl.DefaultSslBundleRegistry;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;
import org.springframework.messaging.PollableChannel;
import org.springframework.messaging.support.GenericMessage;
import penstock.spring.Penstock;
import penstock.spring.harness.ChildProcess;
import penstock.spring.harness.Daemon;

/** Connects to a daemon that requires TLS, a client certificate from a private CA, and a password. */
class SecurityTest {
    private static final String PASSWORD = "p@ss/word";

    @TempDir
    static Path directory;

    private static Daemon daemon;

    @BeforeAll
    static void startDaemon() {
        createCertificate("ca");
        createCertificate("other-ca");
        createLeafCertificate("server", "ca");
        createLeafCertificate("client", "ca");
        createLeafCertificate("other-client", "other-ca");
        daemon = new Daemon(List.of(
                "--tls-cert-file", directory.resolve("server.crt"),
                "--tls-key-file", directory.resolve("server.key"),
                "--tls-ca-cert-file", directory.resolve("ca.crt"),
                "--requirepass", PASSWORD));
    }

    @AfterAll
    static void stopDaemon() {
        daemon.close();
    }

    @Test
    void aBundleWithThePrivateCaAndAClientCertificateConnects() {
        createRunner("ca", "client").run(context -> {
            PollableChannel channel = context.getBean(Penstock.class).channel("secure");
            // A blocking receive opens a second connection.
            assertThat(channel.receive(10)).isNull();
            channel.send(new GenericMessage<>("x"));
            assertThat(channel.receive(60_000).getPayload()).isEqualTo("x");
        });
    }

    @Test
    void aWrongPasswordIsNamedAndNotShown() {
        createRunner("ca", "client")
                .withPropertyValues("penstock.password=guess")
                .run(context -> assertThat(getError(context))
                        .contains("authentication failed", "WRONGPASS")
                        .doesNotContain("guess"));
    }

    @Test
    void aMissingPasswordIsNamed() {
        createRunner("ca", "client")
                .withPropertyValues("penstock.password=")
                .run(context -> assertThat(getError(context)).contains("authentication failed", "NOAUTH"));
    }

    @Test
    void anUntrustedServerCertificateIsNamed() {
        createRunner("other-ca", "client")
                .run(context -> assertThat(getError(context)).contains("server certificate is not trusted"));
    }

    @Test
    void aCertificateForAnotherHostIsNamed() {
        createRunner("ca", "client")
                .withPropertyValues("penstock.uri=rediss://localhost:" + daemon.getPort())
                .run(context ->
                        assertThat(getError(context)).contains("server certificate is not trusted", "localhost"));
    }

    @Test
    void aRejectedClientCertificateIsNamed() {
        createRunner("ca", "other-client")
                .run(context -> assertThat(getError(context)).contains("client certificate"));
    }

    @Test
    void aPlainConnectionToATlsPortSuggestsTls() {
        createRunner("ca", "client")
                .withPropertyValues("penstock.ssl.bundle=")
                .run(context -> assertThat(getError(context)).contains("rediss://"));
    }

    @Test
    void aTlsConnectionToAPlainPortSuggestsThePort() {
        createRunner("ca", "client")
                .withPropertyValues("penstock.uri=" + Daemon.getShared().getUri(), "penstock.timeout=2s")
                .run(context -> assertThat(getError(context)).contains("check that the port uses TLS"));
    }

    @Test
    void aNewConnectionUsesAReloadedBundle() {
        createRunner("other-ca", "client")
                .withPropertyValues(getBundleProperties("renewed", "ca", "client"))
                .run(context -> {
                    assertThat(getHealth(context).getStatus()).isEqualTo(Status.DOWN);
                    DefaultSslBundleRegistry bundles = context.getBean(DefaultSslBundleRegistry.class);
                    bundles.updateBundle("penstock", bundles.getBundle("renewed"));
                    assertThat(getHealth(context).getStatus()).isEqualTo(Status.UP);
                });
    }

    private static ApplicationContextRunner createRunner(String authority, String client) {
        return AutoConfigurationTest.RUNNER
                .withPropertyValues(
                        "penstock.uri=" + daemon.getUri(),
                        "penstock.password=" + PASSWORD,
                        "penstock.ssl.bundle=penstock")
                .withPropertyValues(getBundleProperties("penstock", authority, client));
    }

    private static String[] getBundleProperties(String bundle, String authority, String client) {
        String prefix = "spring.ssl.bundle.pem." + bundle;
        return new String[] {
            prefix + ".truststore.certificate=" + directory.resolve(authority + ".crt"),
            prefix + ".keystore.certificate=" + directory.resolve(client + ".crt"),
            prefix + ".keystore.private-key=" + directory.resolve(client + ".key")
        };
    }

    private static Health getHealth(ApplicationContext context) {
        return context.getBean(HealthIndicator.class).health();
    }

    private static String getError(ApplicationContext context) {
        return (String) getHealth(context).getDetails().get("error");
    }

    private static void createLeafCertificate(String name, String authority) {
        createCertificate(
                name,
                "-CA",
                directory.resolve(authority + ".crt"),
                "-CAkey",
                directory.resolve(authority + ".key"),
                "-addext",
                "basicConstraints=CA:FALSE",
                "-addext",
                "subjectAltName=IP:127.0.0.1");
    }

    private static void createCertificate(String name, Object... options) {
        List<Object> command = new ArrayList<>(
                List.of("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc".split(" ")));
        Collections.addAll(command, "-subj", "/CN=" + name);
        Collections.addAll(
                command, "-keyout", directory.resolve(name + ".key"), "-out", directory.resolve(name + ".crt"));
        Collections.addAll(command, options);
        try (ChildProcess openssl = new ChildProcess(command.toArray())) {
            openssl.awaitSuccess();
        }
    }
}
