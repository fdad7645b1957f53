<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:int="http://www.springframework.org/schema/integration"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans https://www.springframework.org/schema/beans/spring-beans.xsd
         http://www.springframework.org/schema/integration https://www.springframework.org/schema/integration/spring-integration.xsd">
  <bean id="penstock" class="penstock.spring.Penstock">
    <constructor-arg value="#{environment['penstock.uri']}"/>
  </bean>
  <bean id="transactionManager" factory-bean="penstock" factory-method="transactionManager"/>
  <bean id="queues" factory-bean="penstock" factory-method="channelMessageStore">
    <constructor-arg value="xml"/>
  </bean>
  <bean id="ranks" factory-bean="penstock" factory-method="priorityChannelMessageStore">
    <constructor-arg value="xml"/>
  </bean>

  <int:channel id="requests"><int:queue message-store="queues"/></int:channel>
  <int:channel id="ranked"><int:priority-queue message-store="ranks"/></int:channel>
  <int:bridge input-channel="requests" output-channel="ranked">
    <int:poller fixed-delay="0"><int:transactional/></int:poller>
  </int:bridge>
</beans>
