<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>penstock</groupId>
  <artifactId>penstock-java-clients</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>Builds the Spring adapter and its Spring Boot starter together</description>

  <modules>
    <module>spring</module>
    <module>spring-boot-starter</module>
  </modules>
</project>
