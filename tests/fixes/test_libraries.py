"""The libraries' own entries, with the real library and, for a client, a server on loopback."""

import pytest

from support import services
from support.needs import need_modules
from support.repairs import WorkerError

pytestmark = pytest.mark.heavy


def test_hdf5_and_netcdf_files_stay_the_same_after_a_change_of_folder(workshop):
    need_modules("h5py", "netCDF4")
    workshop.run("""
        import h5py, netCDF4, os
        for folder, value in (("train", 1), ("test", 100)):
            os.mkdir(folder)
            with h5py.File(f"{folder}/data.h5", "w") as out:
                out["group/x"] = [value] * 3
            with netCDF4.Dataset(f"{folder}/data.nc", "w") as out:
                out.createDimension("n", 1)
                out.createVariable("t", "i2", ("n",))[:] = value
                out["t"].scale_factor = 10
        os.chdir("train")
        arrays = [h5py.File("data.h5")["group/x"], netCDF4.Dataset("data.nc")["t"]]
        arrays[1].set_auto_scale(False)
        os.chdir("../test")
        writing = [h5py.File("new.h5", "w"), netCDF4.Dataset("new.nc", "w")]
    """)
    assert workshop.repair("arrays").safety == "safe"
    assert workshop.on_worker("arrays", "[int(array[:].sum()) for array in obj]") == [3, 1]
    for name in ("writing[0]", "writing[1]"):
        assert "open for writing" in workshop.refusal(name, load=False)


def test_sqlalchemy_duckdb_and_lxml(workshop):
    need_modules("sqlalchemy", "duckdb", "lxml")
    workshop.run("""
        import duckdb, os, sqlalchemy as sa
        from lxml import etree
        engine, lake = sa.create_engine("sqlite:///stock.db"), duckdb.connect()
        lake.execute("set default_order = 'desc'")
        order = etree.fromstring("<order><n>1</n><n>2</n></order>")
        order[0].text = "7"
        things = [engine, engine.connect(), lake, order, order[1]]
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
    """)
    workshop.repair("things")
    facts = """obj[0].connect().exec_driver_sql('select sum(n) from shelf').scalar(), obj[1].engine is obj[0],
        obj[1].exec_driver_sql("insert into shelf values ('nut', 1)").rowcount,
        obj[2].sql('select * from range(2) order by 1').fetchall(), obj[3][0].text, obj[4].getparent() is obj[3]"""
    assert workshop.on_worker("things", facts) == (8, True, 1, [(1,), (0,)], "7", True)
    assert workshop.notebook["things[1].exec_driver_sql('select sum(n) from shelf').scalar()"] == 9
    workshop.run("""
        in_memory, heard, filled = sa.create_engine("sqlite://"), sa.create_engine("sqlite:///a.db"), duckdb.connect()
        sa.event.listen(heard, "connect", lambda *args: None)
        filled.query("create table t as select 1")
    """)
    for name, reason in [("in_memory", "in memory"), ("heard", "listeners"), ("filled", "tables in memory")]:
        assert reason in workshop.refusal(name, load=False)


def test_postgres_connections(workshop):
    need_modules("psycopg2", "sqlalchemy")
    with services.postgres_server() as port:
        workshop.run(f"""
            import psycopg2, psycopg2.extras, sqlalchemy as sa
            conn = psycopg2.connect(host="127.0.0.1", port={port}, user="tester", password="made-up", dbname="postgres")
            cur = conn.cursor(cursor_factory=psycopg2.extras.RealDictCursor)
            cur.execute("create table t(n int); set time zone 'Asia/Tokyo'")
            conn.commit()
            engine = sa.create_engine("postgresql+psycopg2://tester:made-up@127.0.0.1:{port}/postgres")
            def add(n):
                cur.execute("insert into t values (%s) returning current_setting('TimeZone') as zone", [n])
                with engine.connect() as other:
                    return cur.fetchone()["zone"], other.scalar(sa.text("select sum(n) from t"))
        """)
        fix = workshop.repair("add")
        assert "temporary tables" in fix.assumptions[0]
        assert "made-up" not in fix.code
        assert workshop.on_worker("add", "obj(4)") == ("Asia/Tokyo", 4)
        workshop.run("conn.close()")


def test_a_redis_client_that_has_been_used(workshop):
    need_modules("redis")
    with services.redis_server() as port:
        workshop.run(f"import redis\nstore = redis.Redis('127.0.0.1', {port}, db=3, decode_responses=True)")
        workshop.run("store.set('tea', 'hot')", "def look(key):\n    return store.get(key)")
        assert workshop.repair("look").safety == "safe"
        assert workshop.on_worker("look", "obj('tea')") == "hot"
        workshop.run("store.close()")


def test_a_mongo_collection_keeps_its_address_and_options(workshop):
    need_modules("pymongo")
    workshop.run("""
        import pymongo
        client = pymongo.MongoClient("127.0.0.1", 9, connect=False, tz_aware=True, username="ann", password="made-up")
        users = client.shop.get_collection("users", write_concern=pymongo.WriteConcern(w=2))
    """)
    workshop.repair("users", "pickle")
    facts = """obj.full_name, obj.write_concern.document, obj.codec_options.tz_aware,
        obj.database.client.options.pool_options._credentials.username"""
    assert workshop.on_worker("users", facts, "pickle") == ("shop.users", {"w": 2}, True, "ann")


def test_http_and_cloud_clients_keep_their_cookies_and_credentials(workshop, monkeypatch):
    need_modules("httpx", "urllib3", "boto3")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with services.web_service() as url:
        workshop.run(f"""
            import boto3, httpx, urllib3
            web = httpx.Client(base_url="{url}", trust_env=False)
            plain = urllib3.PoolManager(headers={{"Cookie": "own"}})
            cloud = boto3.Session("made", "up", region_name="test-1").resource("s3", endpoint_url="{url}")
            single = urllib3.connection_from_url("{url}", maxsize=2, headers={{"Cookie": "single"}})
            single.request("GET", "/")
            clients = [web, plain, cloud.Bucket("clips"), single]
            used = web.get("/login"), plain.request("GET", "{url}")
        """)
        workshop.repair("clients", "multiprocessing")
        facts = f"""obj[0].get('/me').text, obj[1].request('GET', '{url}/a').data,
            obj[2].Object('b').get()['Body'].read(), obj[2].meta.client._request_signer._credentials.access_key,
            obj[3].request('GET', '/c').data, obj[3].pool.qsize()"""
        assert workshop.on_worker("clients", facts, "multiprocessing") == (
            "/me seen=1",
            b"/a own",
            b"/clips/b None",
            "made",
            b"/c single",
            2,
        )
        with pytest.raises(WorkerError, match="closed"):
            workshop.run("web.close()").on_worker("web", "obj.get('/me')")


def test_a_dataset_is_built_again_unless_it_is_shuffled_by_chance(kernel):
    """One kernel for both, since TensorFlow is slow to import."""
    need_modules("tensorflow")
    kernel.run(
        """
        import pickle_magic, tensorflow as tf
        rows = tf.data.Dataset.range(50)
        rows = rows.map(lambda size: 2 * size)
        split = rows.shuffle(50, reshuffle_each_iteration=False).take(5)
        reports = [pickle_magic.check(ds, fix=True, load=False, timeout=300) for ds in (rows, split)]
    """,
        timeout=700,
    )
    assert "def make_rows():\n    rows = tf.data.Dataset.range(50)\n    return rows.map(" in kernel.value(
        "reports[0].fix.code"
    )
    assert "two builds differ in the items of `split`" in kernel.value("reports[1].no_fix_reason")


def test_a_layer_is_named_by_its_position_though_no_cell_shows_that_number(workshop):
    need_modules("torch")
    workshop.run("""
        from torch import nn
        net = nn.Sequential(nn.ReLU(), nn.ReLU(), nn.Tanh())
        for layer in net:
            layer.guard = threading.Lock() if isinstance(layer, nn.Tanh) else None
        del layer
    """)
    assert "net[2].guard" in workshop.repair("net").code
    assert workshop.on_worker("net", "obj[2].guard.acquire()")
