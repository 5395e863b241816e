javac --add-modules jdk.incubator.vector Glue.java
javac --version | grep -o '[0-9.]*'
