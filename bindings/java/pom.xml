<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>sardonyx</groupId>
  <artifactId>sardonyx</artifactId>
  <version>0.1.0</version>
  <description>Load, inspect, convert, verify and run ONNX models on a CPU</description>
  <licenses>
    <license><name>MIT</name></license>
    <license><name>Apache-2.0</name></license>
  </licenses>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>17</maven.compiler.release>
    <surefire.version>2.22.2</surefire.version>
    <cargo.workspace>${project.basedir}/../..</cargo.workspace>
    <cargo.target>${cargo.workspace}/target</cargo.target>
    <cargo.profile>release</cargo.profile>
    <cargo.output>${cargo.target}/release</cargo.output>
  </properties>

  <dependencies>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.13.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource>
        <directory>${cargo.output}</directory>
        <targetPath>sardonyx/native/${os.arch}</targetPath>
        <includes>
          <include>libsardonyx_java.so</include>
          <include>libsardonyx_java.dylib</include>
          <include>sardonyx_java.dll</include>
        </includes>
      </resource>
      <resource>
        <directory>${cargo.workspace}</directory>
        <targetPath>META-INF</targetPath>
        <includes>
          <include>LICENSE-*</include>
        </includes>
      </resource>
    </resources>

    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <id>cargo-build</id>
            <phase>generate-resources</phase>
            <goals><goal>exec</goal></goals>
            <configuration>
              <executable>cargo</executable>
              <workingDirectory>${cargo.workspace}</workingDirectory>
              <arguments>
                <argument>build</argument>
                <argument>--locked</argument>
                <argument>--package=sardonyx-java</argument>
                <argument>--profile=${cargo.profile}</argument>
                <argument>--target-dir=${cargo.target}</argument>
              </arguments>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.10.1</version>
        <configuration>
          <showWarnings>true</showWarnings>
          <compilerArgs>
            <arg>-Xlint:all</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>${surefire.version}</version>
        <configuration>
          <!-- The JVM checks every JNI call. -->
          <argLine>-Xcheck:jni</argLine>
          <trimStackTrace>false</trimStackTrace>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.3.0</version>
        <configuration>
          <archive>
            <manifestEntries>
              <Automatic-Module-Name>sardonyx</Automatic-Module-Name>
            </manifestEntries>
          </archive>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- A debug build of the native library, which is very slow but checks more. It never replaces the real jar. -->
    <profile>
      <id>dev</id>
      <properties>
        <cargo.profile>dev</cargo.profile>
        <cargo.output>${cargo.target}/debug</cargo.output>
      </properties>
      <build>
        <directory>${project.basedir}/target/dev</directory>
      </build>
    </profile>
    <!-- An offline build on a copy of Debian's Maven repository, which has only its own version of Surefire. -->
    <profile>
      <id>debian</id>
      <activation>
        <file><exists>${maven.repo.local}/org/apache/maven/plugins/maven-surefire-plugin/2.22.3</exists></file>
      </activation>
      <properties>
        <surefire.version>2.22.3</surefire.version>
      </properties>
    </profile>
  </profiles>
</project>
