npm install --prefix . --silent @petamoriken/float16@3.9.3
node --print 'require("./package.json").dependencies["@petamoriken/float16"].replace("^", "")'
