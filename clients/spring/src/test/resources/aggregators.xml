<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xmlns:int="http://www.springframework.org/schema/integration"
       xsi:schemaLocation="http://www.springframework.org/schema/beans https://www.springframework.org/schema/beans/spring-beans.xsd
                           http://www.springframework.org/schema/integration https://www.springframework.org/schema/integration/spring-integration.xsd">
  <int:aggregator input-channel="aggregatorInput" output-channel="output" message-store="store"/>
  <int:chain input-channel="chainInput" output-channel="output">
    <int:aggregator message-store="store"/>
    <int:transformer expression="payload"/>
  </int:chain>
  <int:service-activator input-channel="output" expression="@handler.handleMessage(#root)"/>
</beans>
