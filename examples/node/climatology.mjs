// The mean temperature of a region in each month, over plain HTTP. It needs no package.
// usage: node climatology.mjs http://127.0.0.1:8080 sample/monthly.nc
const [server, dataset] = process.argv.slice(2);
const query = "name=t2m&op=mean&by=time.month&sel=lat=35:70&sel=lon=0:20&weights=coslat";

const reply = await fetch(`${server}/v1/reduce/${dataset}?${query}`);
const { error, coords, data_vars } = await reply.json();
if (error) throw new Error(error.message);

const { data, attrs } = data_vars.mean;
coords.month.data.forEach((month, index) => console.log(month, data[index], attrs.units));
